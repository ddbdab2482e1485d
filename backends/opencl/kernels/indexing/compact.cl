// Each work-group takes a stretch of the mask. One launch counts, and the next writes after the earlier stretches.
// For each true element it writes, in the type T, either its position or the element of `values` there.
typedef struct { long origin; int offset, stride, values, values_stride, length, span, writes, copies; } Sizes;

#define PARAMETERS global const uchar *mask, global const T *values, global int *counts, global T *out, const Sizes s
#define ITEM(i) (s.copies ? values[s.values + (i) * s.values_stride] : (T)(s.origin + (i)))

// Arrays are (outer, length, inner), so a line is an outer and an inner index.
typedef struct { int offset, outer, step, inner; } Walk;

// A Part is the total of a stretch of terms. A product's has a wider range than T: see scan_product.cl.
#if !IS_PRODUCT
typedef T Part;
#define part_of(value, place, has_power) (value)
#define store_part(part, place, has_power) (*(place) = (part))
#define value_of(part) (part)
#define join combine
#define extend combine
#define are_equal(a, b) ((a) == (b))
#endif

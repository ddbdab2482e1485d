// Spread a C-order position over the axes [first, last), but `skipped`. Divides by multiplying.
INLINE void unravel(const Geometry g, uint position, const int first, const int last, const int skipped, int *at) {
  const int outermost = first + (first == skipped);
  UNROLL for (int axis = RANK - 1; axis >= 0; axis--) {
    if (axis < first || axis >= last || axis == skipped) continue;
    const uint outer = axis == outermost ? 0 : ((uint)((ulong)position * g.magic[axis] >> 32) + position) >> g.shift[axis];
    at[axis] = position - outer * g.shape[axis];
    position = outer;
  }
}
#define NO_AXIS (-1)

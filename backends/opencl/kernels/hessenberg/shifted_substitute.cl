// Rows `top` to `bottom` of eigenvectors of an upper triangle T, by back substitution with T - w I.
// The later rows' share has been subtracted. A work-item takes one vector, and scales it down before it could overflow.
typedef struct {
  int t_offset, t_stack, t_row, t_column, w_offset, w_stack, w_step;  // t is T's square on the diagonal
  int matrices, height, width, left;                                  // x has `width` of the columns, from `left` on
  int top, bottom;
} Sizes;

#define LARGEST (1 / (EPSILON * EPSILON))

KERNEL void shifted_substitute(global const T *triangles, global const T *values, global T *vectors, const Sizes s) {
  const int first = GREATER(s.top, s.left), count = s.left + s.width - first;
  const int matrix = get_global_id(0) / count, own = first + get_global_id(0) % count;
  if (matrix >= s.matrices) return;
  global const T *t = triangles + (s.t_offset + matrix * s.t_stack), *w = values + (s.w_offset + matrix * s.w_stack);
  global T *x = vectors + (matrix * s.height * s.width + own - s.left);

  const T value = w[own * s.w_step];
  const R least = GREATER(EPSILON * MAGNITUDE(value), TINY / EPSILON);
  const int rows = LESSER(s.bottom, own + 1) - s.top;
  T block[HEIGHT];
  R scale = 1;
  for (int i = 0; i < rows; i++) block[i] = x[(s.top + i) * s.width];
  for (int i = LESSER(s.bottom, own) - s.top - 1; i >= 0; i--) {
    T rest = block[i], gap = w[(s.top + i) * s.w_step] - value;
    for (int k = i + 1; k < rows; k++) rest -= TIMES(t[i * s.t_row + k * s.t_column], block[k]);
    if (MAGNITUDE(gap) < least) gap = FROM_REAL(least);
    const R size = MAGNITUDE(rest), gap_size = MAGNITUDE(gap);
    if (size > LARGEST * gap_size) {
      const R factor = gap_size / size;
      for (int k = 0; k < rows; k++) block[k] *= factor;
      scale *= factor, rest /= size, gap /= gap_size;
    }
    block[i] = OVER(rest, gap);
  }
  if (scale != 1) for (int i = 0; i <= own; i++) x[i * s.width] *= scale;
  for (int i = 0; i < rows; i++) x[(s.top + i) * s.width] = block[i];
}

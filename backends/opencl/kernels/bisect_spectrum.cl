// Eigenvalues by bisection, EACH for a work-item: the negative pivots of T - x count the eigenvalues below x.
// `bands` has e_(i-1), d_i in turn. A bidiagonal's singular values are the upper eigenvalues of the
// tridiagonal that has all these numbers beside a diagonal of zeros.
typedef struct { int matrices, n, items, is_hermitian; } Sizes;

#define BOUND ((R)0x1p40f)

KERNEL void bisect_spectrum(global const R *all_bands, global R *values, const Sizes s) {
  const int matrix = get_global_id(0) / s.items, first = get_global_id(0) % s.items * EACH, n = s.n;
  if (matrix >= s.matrices) return;
  global const R *bands = all_bands + matrix * 2 * n;
  KEY low[EACH], high[EACH];
  for (int e = 0; e < EACH; e++) low[e] = s.is_hermitian ? KEY_OF(-BOUND) : 0, high[e] = KEY_OF(BOUND);

  for (int step = 0; step < BITS; step++) {
    R x[EACH], pivot[EACH];
    KEY below[EACH];
    for (int e = 0; e < EACH; e++) x[e] = NUMBER_OF(MIDDLE(low[e], high[e])), pivot[e] = 1, below[e] = 0;
    for (int i = 0; i < 2 * n; i += 1 + s.is_hermitian) {
      const R beside = bands[i], diagonal = s.is_hermitian ? bands[i + 1] : 0;
      VECTORISED for (int e = 0; e < EACH; e++) {
        const R next = (diagonal - x[e]) - beside * (beside / pivot[e]);
        pivot[e] = fabs(next) < TINY ? TINY : next;
        below[e] += pivot[e] < 0;
      }
    }
    for (int e = 0; e < EACH; e++) {
      const KEY middle = MIDDLE(low[e], high[e]);
      if (below[e] <= (s.is_hermitian ? first + e : 2 * n - 1 - first - e)) low[e] = middle;
      else high[e] = middle;
    }
  }
  for (int e = 0; e < EACH && first + e < n; e++) {
    const R value = NUMBER_OF(low[e]);
    values[matrix * n + first + e] = fabs(value) < 4 * TINY ? 0 : value;
  }
}

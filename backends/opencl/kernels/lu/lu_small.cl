// LU, and solves with it, for stacks of N x N matrices so small that a work-item keeps one in registers.
// Registers cannot be indexed by a pivot, so an exchange tests each row in turn.
typedef struct { int offset, stack, row, column; } Stack;
typedef struct { Stack lu, b; int pivots_offset, pivots_stack, pivots_step, matrices, columns; } Sizes;

#define AT(base, s, i, j) base[s.offset + matrix * s.stack + (i) * s.row + (j) * s.column]
#define EACH(i, from, to) UNROLL for (int i = 0; i < N; i++) if (i >= (from) && i < (to))
#define EXCHANGE_IF(condition, x, y) { const T old = x; x = (condition) ? y : x; y = (condition) ? old : y; }

#if FACTORS
// b is the matrix, and is left as it is. The results are dense.
KERNEL void lu_small(global const T *source, global T *lu, global int *pivots, global uchar *is_regular, const Sizes s) {
  const int matrix = get_global_id(0);
  if (matrix >= s.matrices) return;
  T a[N][N];
  EACH(i, 0, N) EACH(j, 0, N) a[i][j] = AT(source, s.b, i, j);
  EACH(j, 0, N) {
    int place = j;
    R best = MAGNITUDE(a[j][j]);
    EACH(i, j + 1, N) if (MAGNITUDE(a[i][j]) > best) best = MAGNITUDE(a[i][j]), place = i;
    pivots[matrix * N + j] = place;
    EACH(i, j + 1, N) EACH(c, 0, N) EXCHANGE_IF(i == place, a[j][c], a[i][c])
    EACH(i, j + 1, N) {
      if (best != 0) a[i][j] = OVER(a[i][j], a[j][j]);
      EACH(c, j + 1, N) a[i][c] -= TIMES(a[i][j], a[j][c]);
    }
  }
  EACH(i, 0, N) EACH(j, 0, N) lu[(matrix * N + i) * N + j] = a[i][j];

  uint doubtful = 0, cleared = 0, rest[N][N];
  EACH(j, 1, N) EACH(i, 0, j) doubtful |= (uint)IS_DOUBTFUL(a[j][j], a[i][j]) << j;
  if (doubtful) {
    cleared = doubtful & dependent_columns(&AT(source, s.b, 0, 0), s.b.row, s.b.column, N, N, 0, rest);
    EACH(j, 1, N) if (cleared >> j & 1) lu[(matrix * N + j) * N + j] = ZERO;
  }
  EACH(j, 0, N) cleared |= MAGNITUDE(a[j][j]) == 0;
  is_regular[matrix] = !cleared;
}
#else
// A work-item solves for one column of b. The result is dense.
KERNEL void lu_small(global const T *lu, global const int *pivots, global const T *b, global T *result, const Sizes s) {
  const int matrix = get_global_id(0) / (uint)s.columns, column = get_global_id(0) - matrix * s.columns;
  if (matrix >= s.matrices) return;
  T x[N];
  EACH(i, 0, N) x[i] = AT(b, s.b, i, column);
  EACH(j, 0, N - 1) {
    const int place = pivots[s.pivots_offset + matrix * s.pivots_stack + j * s.pivots_step];
    EACH(i, j + 1, N) EXCHANGE_IF(i == place, x[j], x[i])
  }
  EACH(i, 1, N) EACH(j, 0, i) x[i] -= TIMES(AT(lu, s.lu, i, j), x[j]);
  UNROLL for (int i = N - 1; i >= 0; i--) {
    EACH(j, i + 1, N) x[i] -= TIMES(AT(lu, s.lu, i, j), x[j]);
    x[i] = OVER(x[i], AT(lu, s.lu, i, i));
    result[(matrix * N + i) * s.columns + column] = x[i];
  }
}
#endif

// L's columns for a panel of up to WIDTH, whose top square lies on the diagonal. Each share of the rows below
// comes with its own copy of that square, factored anew, so that shares need not wait for each other.
// Only the lower triangle is read. A pivot that is not positive is left on the diagonal as it is.
typedef struct { int offset, stack, row, column; } Matrices;
typedef struct { Matrices a, l; int rows, width, shares, count; } Sizes;

#define AT(matrices, i, j) (matrices.offset + matrix * matrices.stack + (i) * matrices.row + (j) * matrices.column)
#define ROOT(pivot) ((pivot) > 0 ? sqrt(pivot) : (pivot))

#if IS_SERIAL
// A share is one work-item's. It solves for LANES rows at once, in loops that vectorise.
#define EACH_LANE_OF_ROWS UNROLL for (int e = 0; e < LANES; e++)

KERNEL void cholesky_panel(global const T *panels, global T *factors, const Sizes s) {
  if (get_global_id(0) >= s.count) return;
  const int matrix = get_global_id(0) / s.shares, share = get_global_id(0) % s.shares;
  T square[WIDTH][WIDTH];
  R inverses[WIDTH];
  for (int j = 0; j < s.width; j++)
    for (int i = j; i < s.width; i++) {
      T x = panels[AT(s.a, i, j)];
      for (int p = 0; p < j; p++) x -= TIMES(square[i][p], CONJUGATE(square[j][p]));
      square[i][j] = i == j ? FROM_REAL(ROOT(REAL_PART(x))) : x * inverses[j];
      if (i == j) inverses[j] = 1 / REAL_PART(square[j][j]);
    }
  for (int i = 0; i < s.width && share == 0; i++)
    for (int j = 0; j < s.width; j++) factors[AT(s.l, i, j)] = j <= i ? square[i][j] : ZERO;

#if SHARE
  const int end = LESSER(s.width + (share + 1) * SHARE, s.rows);
  for (int top = s.width + share * SHARE; top < end; top += LANES) {
    T solved[WIDTH][LANES] ALIGNED(64);
    for (int e = 0; e < LANES; e++)
      for (int j = 0; j < s.width; j++) solved[j][e] = panels[AT(s.a, LESSER(top + e, end - 1), j)];
    for (int j = 0; j < s.width; j++) {
      T x[LANES];
      EACH_LANE_OF_ROWS x[e] = solved[j][e];
      for (int p = 0; p < j; p++) EACH_LANE_OF_ROWS x[e] -= TIMES(solved[p][e], CONJUGATE(square[j][p]));
      EACH_LANE_OF_ROWS solved[j][e] = x[e] * inverses[j];
    }
    for (int e = 0; e < LESSER(LANES, end - top); e++)
      for (int j = 0; j < s.width; j++) factors[AT(s.l, top + e, j)] = solved[j][e];
  }
#endif
}

#else
// A share and the square stay in a work-group's registers. Columns are divided by their pivots' roots only at the end.
KERNEL void cholesky_panel(global const T *panels, global T *factors, const Sizes s) {
  local T columns[2][SECTIONS][EACH] ALIGNED(16);
  const int group = get_global_id(0) / GROUP_SIZE, matrix = group / s.shares, share = group % s.shares;
  const int k = get_local_id(0) % WIDTH, section = get_local_id(0) / WIDTH;
#define MATRIX_ROW (IS_TOP ? ROW : s.width + share * SHARE + ROW - WIDTH)
#define EXISTS (k < s.width && MATRIX_ROW < (IS_TOP ? s.width : s.rows))
  T a[EACH];
  R own_pivot = 1;
  EACH_ROW a[e] = EXISTS && ROW >= k ? panels[AT(s.a, MATRIX_ROW, k)] : ZERO;

  ROLLED for (int j = 0; j < s.width; j++) {
    local T *x = columns[j % 2][section];
    if (k == j) EACH_ROW x[e] = a[e];
    LOCAL_BARRIER;
    const R pivot = REAL_PART(columns[j % 2][j % SECTIONS][j / SECTIONS]);
    if (k == j) own_pivot = pivot;
    if (k > j) {
      const T factor = CONJUGATE(columns[j % 2][k % SECTIONS][k / SECTIONS]) / pivot;
      EACH_ROW a[e] -= TIMES(x[e], factor);
    }
  }

  const R root = ROOT(own_pivot), inverse = 1 / root;
  EACH_ROW if (EXISTS && (!IS_TOP || share == 0))
    factors[AT(s.l, MATRIX_ROW, k)] = !IS_TOP || ROW > k ? a[e] * inverse : ROW == k ? FROM_REAL(root) : ZERO;
}
#endif

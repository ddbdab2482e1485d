// Clears the pivots that are nothing but rounding errors, by one work-group for each matrix.
typedef struct { int offset, stack, row, column; } Stack;
typedef struct { Stack a, lu; int rows, n; } Sizes;

KERNEL void lu_false_pivots(global const T *matrices, global T *factors, const Sizes s) {
  SHARED uint rest[ORDER][ORDER], verdicts[ORDER];
  const int id = get_local_id(0), matrix = get_global_id(0) / GROUP_SIZE;
  global T *lu = factors + (s.lu.offset + matrix * s.lu.stack);
#define U(i, j) lu[(i) * s.lu.row + (j) * s.lu.column]

  for (int j = id; j < s.n; j += SHARERS) {
    uint is_doubtful = 0;
    for (int i = 0; i < j; i++) is_doubtful |= IS_DOUBTFUL(U(j, j), U(i, j));
    verdicts[j] = is_doubtful << j;
  }
  SHARERS_MEET;
  uint doubtful = 0;
  for (int j = 0; j < s.n; j++) doubtful |= verdicts[j];

  global const T *a = matrices + (s.a.offset + matrix * s.a.stack);
  // The top rows alone acquit most pivots.
  uint cleared = doubtful;
  ROLLED for (int pass = 0; pass < 1 + (s.rows > s.n); pass++) {
    cleared &= dependent_columns(a, s.a.row, s.a.column, pass ? s.rows : s.n, cleared ? s.n : 0, id, rest);
    SHARERS_MEET;
  }
  for (int j = id; j < s.n; j += SHARERS)
    if (cleared >> j & 1) U(j, j) = ZERO;
}

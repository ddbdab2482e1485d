// What follows a factorisation, by one work-group for each matrix.
typedef struct { int offset, stack, row, column; } Stack;

// Among the first `tested` of U's n pivots, clear those that are nothing but rounding errors.
// Then clear `is_regular` if any pivot is zero.
INLINE void check_pivots(global const T *matrices, const Stack a, global T *factors, const Stack lu, const int rows,
                         const int n, const int tested, global uchar *is_regular, SHARED uint (*rest)[TESTED]) {
  const int id = get_local_id(0), matrix = get_global_id(0) / GROUP_SIZE;
#define U(i, j) factors[lu.offset + matrix * lu.stack + (i) * lu.row + (j) * lu.column]
  for (int j = id; j < tested; j += SHARERS) {
    uint is_doubtful = 0;
    for (int i = 0; i < j; i++) is_doubtful |= IS_DOUBTFUL(U(j, j), U(i, j));
    rest[0][j] = is_doubtful << j;
  }
  SHARERS_MEET;
  uint cleared = 0;
  for (int j = 0; j < tested; j++) cleared |= rest[0][j];

  // The top rows alone acquit most pivots.
  global const T *original = matrices + (a.offset + matrix * a.stack);
  ROLLED for (int pass = 0; pass < 1 + (rows > tested); pass++) {
    SHARERS_MEET;
    cleared &= dependent_columns(original, a.row, a.column, pass ? rows : tested, cleared ? tested : 0, id, rest);
  }
  for (int j = id; j < n; j += SHARERS) {
    if (j < tested && cleared >> j & 1) U(j, j) = ZERO;
    if (MAGNITUDE(U(j, j)) == 0) is_regular[matrix] = 0;
  }
}

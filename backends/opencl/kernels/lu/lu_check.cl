// Checks the pivots of a band of columns. The first band starts the verdicts.
typedef struct { Stack a, lu; int rows, n, tested, is_first; } Sizes;

KERNEL void lu_check(global const T *matrices, global T *factors, global uchar *is_regular, const Sizes s) {
  SHARED uint rest[TESTED][TESTED];
  if (s.is_first && get_local_id(0) == 0) is_regular[get_global_id(0) / GROUP_SIZE] = 1;
  check_pivots(matrices, s.a, factors, s.lu, s.rows, s.n, s.tested, is_regular, rest);
}

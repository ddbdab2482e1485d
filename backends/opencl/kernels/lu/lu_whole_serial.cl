// LU with partial pivoting of a matrix that stays in a CPU's cache, by one work-item. The results are dense.
// The columns after a panel of STEP are updated by all of its columns at once, which spares loads and stores.
typedef struct { Stack a, lu; int n, tested; } Sizes;

#define STEP 4
#define EACH_OF_STEP(k) UNROLL for (int k = 0; k < STEP; k++)

INLINE void subtract_rows(global T *row, global const T *above, const int first, const int n) {
  T lower[STEP];
  EACH_OF_STEP(k) lower[k] = row[first + k];
  for (int c = first + STEP; c < n; c++) {
    T x = row[c];
    EACH_OF_STEP(k) x -= TIMES(lower[k], above[k * n + c]);
    row[c] = x;
  }
}

KERNEL void lu_whole(global const T *matrices, global T *factors, global int *pivots, global uchar *is_regular, const Sizes s) {
  const int matrix = get_global_id(0), n = s.n;
  global T *lu = factors + matrix * n * n;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) lu[i * n + j] = matrices[s.a.offset + matrix * s.a.stack + i * s.a.row + j * s.a.column];

  for (int first = 0; first < n; first += STEP) {
    const int last = LESSER(first + STEP, n);
    for (int j = first; j < last; j++) {
      R best = -1;
      int place = j;
      for (int i = j; i < n; i++)
        if (pivot_size(lu[i * n + j]) > best) best = pivot_size(lu[i * n + j]), place = i;
      pivots[matrix * n + j] = place;
      global T *own = lu + j * n, *other = lu + place * n;
      for (int c = 0; c < n; c++) {
        const T moved = other[c];
        other[c] = own[c], own[c] = moved;
      }
      for (int p = first; p < j; p++) {
        const T factor = own[p];
        for (int c = last; c < n; c++) own[c] -= TIMES(factor, lu[p * n + c]);
      }
      for (int i = j + 1; i < n; i++) {
        const T factor = best > 0 ? OVER(lu[i * n + j], own[j]) : lu[i * n + j];  // a column of zeros stays as it is
        lu[i * n + j] = factor;
        EACH_OF_STEP(k) if (j + k + 1 < last) lu[i * n + j + k + 1] -= TIMES(factor, own[j + k + 1]);
      }
    }
    for (int i = last; i < n; i++) subtract_rows(lu + i * n, lu + first * n, first, n);
  }

  uint rest[TESTED][TESTED];
  is_regular[matrix] = 1;
  check_pivots(matrices, s.a, factors, s.lu, n, n, s.tested, is_regular, rest);
}

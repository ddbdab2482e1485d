// lu_whole_group.cl for NVIDIA GPUs. A warp keeps whole columns, so it finds their pivots alone, and has its own part
// of each pivot's row. Only L's column passes through local memory. Finished columns wait in the result, transposed.
typedef struct { Stack a, lu; int n, tested; } Sizes;

#define ROWS (ORDER / 32)
#define ROW (r * 32 + lane)
#define EACH_ROW UNROLL for (int r = 0; r < ROWS; r++)
#define COLUMN (e * SECTIONS + section)
#define EACH_ELEMENT EACH_COLUMN EACH_ROW if (ROW < s.n && COLUMN < s.n)

INLINE T from_row(const T *column, const int row) {
  T value = column[0];
  EACH_ROW value = row / 32 == r ? column[r] : value;
  return from_lane(value, row % 32);
}

KERNEL void lu_whole(global const T *matrices, global T *factors, global int *pivots, global uchar *is_regular, const Sizes s) {
  local T lowers[2][ORDER];
  local uint winners[2], rest[TESTED][TESTED];  // a winner is the pivot's place, and then its row
  const int lane = get_local_id(0) % 32, section = get_local_id(0) / 32, matrix = get_global_id(0) / GROUP_SIZE;
  global const T *a = matrices + (s.a.offset + matrix * s.a.stack);
  global T *lu = factors + matrix * s.n * s.n;
  T x[EACH][ROWS];
  int places[ROWS];
  EACH_ROW places[r] = ROW < s.n ? ROW : -1;
  EACH_COLUMN EACH_ROW x[e][r] = ROW < s.n && COLUMN < s.n ? a[ROW * s.a.row + COLUMN * s.a.column] : ZERO;
  if (get_local_id(0) == 0) is_regular[matrix] = 1;

  ROLLED for (int first = 0; first < s.n; first += SECTIONS) {
    ROLLED for (int turn = 0; turn < LESSER(SECTIONS, s.n - first); turn++) {
      const int j = first + turn;
      local T *lower = lowers[j % 2];
      if (section == turn) {
        uint ranks[ROWS], best = 0, tiebreak = 0, winner = NOWHERE;
        EACH_ROW ranks[r] = places[r] >= j ? rank_of(x[0][r]) : 0, best = GREATER(best, ranks[r]);
        best = warp_max(best);
#define IS_BEST (places[r] >= j && ranks[r] == best)
        EACH_ROW tiebreak = GREATER(tiebreak, IS_BEST ? trailing_bits(x[0][r]) : 0);
        tiebreak = warp_max(tiebreak);
        EACH_ROW winner = LESSER(winner, IS_BEST && trailing_bits(x[0][r]) == tiebreak ? (uint)(places[r] * ORDER + ROW) : NOWHERE);
        winner = warp_min(winner);
        const T divisor = from_row(x[0], winner % ORDER), inverse = OVER(FROM_REAL((R)1), divisor);
        T quotients[ROWS];
        if (isfinite(MAGNITUDE(divisor) + MAGNITUDE(inverse))) {
          EACH_ROW quotients[r] = quotient(x[0][r], divisor, inverse);
        } else {
          EACH_ROW quotients[r] = best > 0 ? OVER(x[0][r], divisor) : x[0][r];  // a column of zeros stays as it is
        }
        EACH_ROW lower[ROW] = quotients[r];
        EACH_ROW if (places[r] >= j && ROW != winner % ORDER) x[0][r] = quotients[r];
        if (lane == 0) winners[j % 2] = winner, pivots[matrix * s.n + j] = winner / ORDER;
      }
      LOCAL_BARRIER;
      const int pivot = winners[j % 2] / ORDER, pivot_row = winners[j % 2] % ORDER;
      T own[ROWS];
      EACH_ROW own[r] = lower[ROW], places[r] = places[r] == pivot ? j : places[r] == j ? pivot : places[r];
      EACH_UNFINISHED(s.n) {
        const T upper = from_row(x[e], pivot_row);
        EACH_ROW if (places[r] > j && (e > 0 || section > turn)) x[e][r] -= TIMES(own[r], upper);
      }
    }
    EACH_ROW if (ROW < s.n && first + section < s.n) lu[(first + section) * s.n + ROW] = x[0][r];
    EACH_UNFINISHED(s.n) if (e > 0) EACH_ROW x[e - 1][r] = x[e][r];
  }

  EACH_ELEMENT x[e][r] = lu[COLUMN * s.n + ROW];
  BARRIER;
  EACH_ELEMENT lu[places[r] * s.n + COLUMN] = x[e][r];
  BARRIER;
  check_pivots(matrices, s.a, factors, s.lu, s.n, s.n, s.tested, is_regular, rest);
}

// LU with partial pivoting of a matrix that stays in a work-group's registers. The results are dense.
// Until the end no row moves: each only tracks the place that it would have.
typedef struct { Stack a, lu; int n, tested; } Sizes;

// The bits of a magnitude that `rank_of` leaves out, but for the last few, which favour the first of equal rows.
INLINE uint tiebreak_of(const T x, const int place) {
  const union { R size; uint words[2]; } bits = {MAGNITUDE(x)};
  return (sizeof(R) == 4 ? 0 : bits.words[0] / ORDER * ORDER) + (ORDER - 1 - place);
}

KERNEL void lu_whole(global const T *matrices, global T *factors, global int *pivots, global uchar *is_regular, const Sizes s) {
  local T column[ORDER], upper[SECTIONS][EACH + 2] ALIGNED(16);
  local uint ranks[ORDER], tiebreaks[ORDER], rest[TESTED][TESTED];
  const int id = get_local_id(0), matrix = get_global_id(0) / GROUP_SIZE, i = id / SECTIONS, section = id % SECTIONS;
  global T *lu = factors + (matrix * s.n * s.n + section);
  global const T *row = matrices + (s.a.offset + matrix * s.a.stack + LESSER(i, s.n - 1) * s.a.row);
  T x[EACH];
  int place = i < s.n ? i : -1;
  EACH_COLUMN x[e] = row[LESSER(e * SECTIONS + section, s.n - 1) * s.a.column];
  if (section == 0) ranks[i] = tiebreaks[i] = 0;
  if (id == 0) is_regular[matrix] = 1;
  LOCAL_BARRIER;

  ROLLED for (int first = 0; first < s.n; first += SECTIONS) {
    ROLLED for (int turn = 0; turn < LESSER(SECTIONS, s.n - first); turn++) {
      const int j = first + turn;
      const bool competes = section == turn && place >= j;
      if (section == turn) column[i] = x[0];
      if (competes) atomic_max(ranks + j, rank_of(x[0]));
      LOCAL_BARRIER;
      const T leading = column[i];
      if (competes && rank_of(x[0]) == ranks[j]) atomic_max(tiebreaks + j, tiebreak_of(x[0], place));
      LOCAL_BARRIER;
      const int pivot = ORDER - 1 - tiebreaks[j] % ORDER;
      if (place == pivot) EACH_UNFINISHED(s.n) upper[section][e] = x[e];
      if (id == 0) pivots[matrix * s.n + j] = pivot;
      place = place == pivot ? j : place == j ? pivot : place;
      LOCAL_BARRIER;
      if (place > j) {
        const T factor = ranks[j] > 0 ? OVER(leading, upper[turn][0]) : leading;  // a column of zeros stays as it is
        EACH_UNFINISHED(s.n) if (e > 0 || section > turn) x[e] -= TIMES(factor, upper[section][e]);
        if (section == turn) x[0] = factor;
      }
    }
    if (i < s.n && first + section < s.n) lu[i * s.n + first] = x[0];
    EACH_UNFINISHED(s.n) if (e > 0) x[e - 1] = x[e];
  }

  EACH_COLUMN if (i < s.n && e * SECTIONS + section < s.n) x[e] = lu[i * s.n + e * SECTIONS];
  BARRIER;
  EACH_COLUMN if (i < s.n && e * SECTIONS + section < s.n) lu[place * s.n + e * SECTIONS] = x[e];
  BARRIER;
  check_pivots(matrices, s.a, factors, s.lu, s.n, s.n, s.tested, is_regular, rest);
}

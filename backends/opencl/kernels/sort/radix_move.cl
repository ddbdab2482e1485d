// Moves each chunk's values, and the positions that they first had, to the places of their digits.
#define POSITION(i) (s.is_first ? (i) : old_order[i])
#define TEAM LESSER(GROUP_SIZE, 32)
#define TEAMS (GROUP_SIZE / TEAM)
#define TILE (GROUP_SIZE * EACH)

KERNEL void radix_move(global const K *source, global const int *old_order, global const int *chunk_starts,
                       global K *values, global int *order, const Pass s, const Order o) {
  local int cursors[DIGITS];
  const int stop = CHUNK_STOP;
  source += s.offset + ROW_START, values += ROW_START;
  if (s.keeps_order) old_order += ROW_START, order += ROW_START;
  EACH_DIGIT(d) cursors[d] = chunk_starts[get_group_id(0) * DIGITS + d];

  // A tile is first ordered in local memory, so that neighbours write to neighbouring places.
  // Each team of work-items ranks a stretch of it. Those with one digit find each other in a word of bits.
  local K staged[TILE];
  local uint peers[TEAMS * DIGITS];
  local ushort seen[TEAMS * DIGITS], starts[DIGITS];
  local int totals[DIGITS], sections[DIGITS / SECTION];
  const int id = get_local_id(0), team = id / TEAM, lane = id % TEAM;
  for (int k = id; k < TEAMS * DIGITS; k += GROUP_SIZE) peers[k] = 0;

  for (int tile = CHUNK_START; tile < stop; tile += TILE) {
    const int first = tile + team * TEAM * EACH + lane;
    K bits[EACH];
    int slots[EACH], ranks[EACH], places[EACH];
    UNROLL for (int e = 0; e < EACH; e++) bits[e] = source[LESSER(first + e * TEAM, stop - 1)];
    UNROLL for (int e = 0; e < EACH; e++)  // what lies past the end ranks last
      slots[e] = team * DIGITS + (first + e * TEAM < stop ? DIGIT_OF(key_of(bits[e], o)) : DIGITS - 1);
    for (int k = id; k < TEAMS * DIGITS; k += GROUP_SIZE) seen[k] = 0;
    LOCAL_BARRIER;

    UNROLL for (int e = 0; e < EACH; e++) {
      atomic_or(&peers[slots[e]], 1u << lane);
      LOCAL_BARRIER;
      const uint same = peers[slots[e]], ahead = same & ((1u << lane) - 1);
      ranks[e] = seen[slots[e]] + popcount(ahead);
      LOCAL_BARRIER;
      if (!ahead) peers[slots[e]] = 0, seen[slots[e]] = ranks[e] + popcount(same);
      LOCAL_BARRIER;
    }

    EACH_DIGIT(d) {
      int total = 0;
      UNROLL for (int t = 0; t < TEAMS; t++) {
        const int own = seen[t * DIGITS + d];
        seen[t * DIGITS + d] = total;
        total += own;
      }
      totals[d] = total;
    }
    LOCAL_BARRIER;
    sum_sections(totals, sections);
    LOCAL_BARRIER;
    EACH_DIGIT(d) starts[d] = sum_below(totals, sections, d);
    LOCAL_BARRIER;

    UNROLL for (int e = 0; e < EACH; e++) {
      ranks[e] += seen[slots[e]] + starts[slots[e] & (DIGITS - 1)];
      staged[ranks[e]] = bits[e];
    }
    LOCAL_BARRIER;
    UNROLL for (int e = 0; e < EACH; e++) {
      const int rank = e * GROUP_SIZE + id, digit = DIGIT_OF(key_of(staged[rank], o));
      places[e] = cursors[digit] + (rank - starts[digit]);
      if (tile + rank < stop) values[places[e]] = staged[rank];
    }
    LOCAL_BARRIER;

    EACH_DIGIT(d) cursors[d] += totals[d];
    if (s.keeps_order)
      UNROLL for (int e = 0; e < EACH; e++) staged[ranks[e]] = POSITION(LESSER(first + e * TEAM, stop - 1));
    LOCAL_BARRIER;
    if (s.keeps_order)
      UNROLL for (int e = 0; e < EACH; e++)
        if (tile + e * GROUP_SIZE + id < stop) order[places[e]] = staged[e * GROUP_SIZE + id];
  }
}

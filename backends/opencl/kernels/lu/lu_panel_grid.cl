// LU with partial pivoting of one panel by many work-groups, each keeping some rows in registers.
// For each column, every group offers its best row, and all then read the best of those.
// No row moves: each only tracks the place that it would have. `exchange_rows` follows, for all columns.
typedef struct { int offset, row, column, rows, width, pivots_offset, first_row; } Sizes;

#define WIDTH (SECTIONS * EACH)
#define UPDATE_REST(j) { if (place > (j)) EACH_UNFINISHED(s.width) if (e > 0) x[e] -= TIMES(factor, upper[section][e]); }

// An offer is a rank, and a word with the row's place and then its group. The highest rank wins, then the first place.
INLINE uint2 warp_best(const uint2 offer) {
  const uint rank = warp_max(offer.x);
  return (uint2)(rank, warp_min(offer.x == rank ? offer.y : NOWHERE));
}

INLINE uint2 group_best(const uint2 offer, local uint2 *bests) {
  const uint2 best = warp_best(offer);
  if (get_local_id(0) % 32 == 0) bests[get_local_id(0) / 32] = best;
  LOCAL_BARRIER;
  return warp_best(bests[get_local_id(0) % WARPS]);
}

KERNEL void lu_panel_grid(global T *matrix, global int *pivots, global Slot *mailbox, const Sizes s) {
  local uint2 bests[2][WARPS];
  local T upper[SECTIONS][EACH + 2] ALIGNED(16);
  const int id = get_local_id(0), group = get_group_id(0), i = get_global_id(0) / SECTIONS, section = id % SECTIONS;
  const uint2 none = (uint2)(0, NOWHERE);
  global T *row = matrix + (s.offset + LESSER(i, s.rows - 1) * s.row);
  int place = i < s.rows ? i : -1;
  T x[EACH], factor = ZERO;
  EACH_COLUMN x[e] = row[LESSER(e * SECTIONS + section, s.width - 1) * s.column];

  ROLLED for (int first = 0; first < s.width; first += SECTIONS) {
    ROLLED for (int turn = 0; turn < LESSER(SECTIONS, s.width - first); turn++) {
      const int j = first + turn;
      const uint tag = s.first_row + j + 1;
      global Slot *offers = mailbox + tag % 2 * MOST_GROUPS * (1 + WIDTH * SLOTS_PER_VALUE), *rows = offers + MOST_GROUPS;

      const T leading = from_lane(x[0], id % 32 - section + turn);
      const uint2 own = place >= j ? (uint2)(rank_of(leading), place * 256 + group) : none, offer = group_best(own, bests[0]);
      if (id == 0) post(offers + group, tag, offer);
      if (turn > 0) UPDATE_REST(j - 1)  // while the offers travel
      if (place >= j && own.y == offer.y)
        EACH_UNFINISHED(s.width) post_value(rows + (group * WIDTH + e * SECTIONS + section) * SLOTS_PER_VALUE, tag, x[e]);
      asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");

      const uint2 best = group_best(id < get_num_groups(0) ? await(offers + id, tag) : none, bests[1]);
      const int pivot = best.y / 256;
      if (first + id < s.width) upper[section][id / SECTIONS] = await_value(rows + (best.y % 256 * WIDTH + id) * SLOTS_PER_VALUE, tag);
      if (get_global_id(0) == 0) pivots[s.pivots_offset + j] = s.first_row + pivot;
      place = place == pivot ? j : place == j ? pivot : place;
      LOCAL_BARRIER;
      if (place > j) {
        factor = best.x > 0 ? OVER(leading, upper[turn][0]) : leading;  // a column of zeros stays as it is
        if (section > turn) x[0] -= TIMES(factor, upper[section][0]);
        if (section == turn) x[0] = factor;
      }
    }
    UPDATE_REST(first + SECTIONS - 1)
    if (i < s.rows && first + section < s.width) row[(first + section) * s.column] = x[0];
    EACH_UNFINISHED(s.width) if (e > 0) x[e - 1] = x[e];
  }
}

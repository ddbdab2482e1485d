// LU with partial pivoting of one panel by many work-groups, each work-item keeping a row in registers.
// For each column, every group offers its best row, and all then read the best of those.
// No row moves: each only tracks the place that it would have. `exchange_rows` follows, for all columns.
typedef struct { int offset, row, column, rows, width, pivots_offset, first_row; } Sizes;

KERNEL void lu_panel_grid(global T *matrix, global int *pivots, global Slot *mailbox, const Sizes s) {
  local uint2 warp_best[WARPS], chosen;
  local T pivot_row[WIDTH];
  const int id = get_local_id(0), lane = id % 32, group = get_group_id(0), groups = get_num_groups(0);
  uint place = get_global_id(0) < s.rows ? get_global_id(0) : NOWHERE;
  global T *mine = matrix + (s.offset + (place == NOWHERE ? 0 : (int)place * s.row));

  // The row shifts left at each step, so that x[0] is always the current column.
  T x[WIDTH];
  UNROLL for (int c = 0; c < WIDTH; c++) x[c] = place != NOWHERE && c < s.width ? mine[c * s.column] : ZERO;

  ROLLED for (int j = 0; j < s.width; j++) {
    const uint tag = s.first_row + j + 1;
    global Slot *offers = mailbox + tag % 2 * MOST_GROUPS * (1 + WIDTH * SLOTS_PER_VALUE), *rows = offers + MOST_GROUPS;

    const uint rank = place == NOWHERE ? 0 : rank_of(x[0]);
    uint2 best;
    best.x = warp_max(rank), best.y = warp_min(rank == best.x ? place : NOWHERE);
    if (lane == 0) warp_best[id / 32] = best;
    LOCAL_BARRIER;
    const uint2 other = warp_best[lane % WARPS];
    best.x = warp_max(other.x), best.y = warp_min(other.x == best.x ? other.y : NOWHERE);
    if (id == 0) post(offers + group, tag, best);
    if (place == best.y && place != NOWHERE) {
      UNROLL for (int c = 0; c < WIDTH; c++) post_value(rows + (group * WIDTH + c) * SLOTS_PER_VALUE, tag, x[c]);
    }
    asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");

    if (id < 32) {
      uint2 seen = (uint2)(0, NOWHERE);
      uint from = 0;
      for (int g = lane; g < groups; g += 32) {
        const uint2 offer = await(offers + g, tag);
        if (offer.x > seen.x || (offer.x == seen.x && offer.y < seen.y)) seen = offer, from = g;
      }
      best.x = warp_max(seen.x), best.y = warp_min(seen.x == best.x ? seen.y : NOWHERE);
      from = warp_max(seen.y == best.y ? from : 0);
      if (lane < WIDTH) pivot_row[lane] = await_value(rows + (from * WIDTH + lane) * SLOTS_PER_VALUE, tag);
      if (lane == 0) chosen = best;
    }
    LOCAL_BARRIER;

    best = chosen;
    if (place == best.y) {
      pivots[s.pivots_offset + j] = s.first_row + place;
      UNROLL for (int c = 0; c < WIDTH; c++)
        if (j + c < s.width) mine[(j + c) * s.column] = x[c];
      place = NOWHERE;
    } else if (place != NOWHERE) {
      place = place == j ? best.y : place;
      const T factor = best.x > 0 ? OVER(x[0], pivot_row[0]) : x[0];  // a column of zeros stays as it is
      mine[j * s.column] = factor;
      UNROLL for (int c = 1; c < WIDTH; c++) x[c - 1] = x[c] - TIMES(factor, pivot_row[c]);
    }
  }
}

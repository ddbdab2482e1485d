// The group that finishes last reduces the splits of a kernel's one sweep, in order, which saves a launch.
// The workspace has COUNTERS zeros, which are left as they were found, and then room for the splits' totals.
INLINE bool is_last_to_finish(global int *counter, local int *finished, const int splits) {
  DEVICE_FENCE;
  BARRIER;
  if (get_local_id(0) == 0) *finished = atomic_inc(counter) + 1;
  LOCAL_BARRIER;
  return *finished == splits;
}

INLINE void leave(global volatile Totals_S *part, const Row *row) {
  part->t_R = row->t_R;
}

INLINE void join(global volatile Totals_S *parts, const Sizes s, const Share my, Row *row, local Totals_S *room) {
  Totals_S totals = neutral_S();
  for (int first = my.worker; first < s.splits && my.has_row; first += 8 * my.workers) {
    Totals_S few[8];
    UNROLL for (int e = 0; e < 8; e++) {
      const int split = first + e * my.workers;
      few[e] = neutral_S();
      if (split < s.splits) few[e].t_R = parts[split * s.rows].t_R;
    }
    UNROLL for (int e = 1; e < 8; e++) few[0] = combined_S(few[0], few[e]);
    totals = combined_S(totals, few[0]);
  }
  totals = reduce_workers_S(room, totals, my);
  row->t_R = totals.t_R;
}

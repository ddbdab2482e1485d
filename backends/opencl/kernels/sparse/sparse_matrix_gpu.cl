// A work-item sums one row, or one piece, for one column of x. Its neighbours take the next columns, so they read
// the same entry, and neighbouring elements of x.
KERNEL void sparse(FACTORS, global T *pieces, PARAMETERS, const Sizes s) {
  APPLY_OFFSETS;
  int at[RANK];
  T sums[MOST_LANES];
  unravel(g, GROUP * GROUP_SIZE + get_local_id(0), 0, RANK, NO_AXIS, at);
  if (at[0] >= (s.sums_pieces ? s.window_count : g.shape[0])) return;
  x += at[1], pieces += at[1];
  if (s.sums_pieces) {
    const int first = piece_of(windows, at[0]);
    if (first < 0) return;
    sum_entries(THE_FACTORS, s, first, first + WINDOW, 1, sums);
    pieces[at[0] * WIDTH] = sums[0];
  } else {
    sum_row(THE_FACTORS, pieces, WIDTH, s, at[0], 1, sums);
    store(ARGUMENTS, at, compute(ARGUMENTS, at, sums[0]));
  }
}

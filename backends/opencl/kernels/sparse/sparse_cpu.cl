// A work-item takes some windows. It leaves up to SUMS sums in its own part of the scratch, which follows the pieces,
// and the formula reads them there.

// The sums of a row, or with `row` < 0 of the piece that starts at `first`, for `lanes` columns.
INLINE void sum_lanes(FACTORS, global const T *pieces, const int width, const Sizes s, const int row, const int first,
                      const int lanes, global T *out) {
  T sums[MOST_LANES];
  if (row < 0) sum_entries(THE_FACTORS, s, first, first + WINDOW, lanes, sums);
  else sum_row(THE_FACTORS, pieces, width, s, row, lanes, sums);
  UNROLL for (int lane = 0; lane < MOST_LANES; lane++)
    if (lane < lanes) out[lane] = sums[lane];
}

// Likewise for `count` columns, of which as many as possible are summed together in registers.
INLINE void sum_columns(FACTORS, global const T *pieces, const int width, const Sizes s, const int row, const int first,
                        const int count, global T *out) {
  int done = 0;
#define IN_GROUPS_OF(lanes) \
  for (; done + lanes <= count; done += lanes) \
    sum_lanes(windows, indptr, indices, values, x + done, pieces + done, width, s, row, first, lanes, out + done);
  IN_GROUPS_OF(MOST_LANES)
  IN_GROUPS_OF(2)
  IN_GROUPS_OF(1)
}

KERNEL void sparse(FACTORS, global T *pieces, PARAMETERS, const Sizes s) {
  APPLY_OFFSETS;
  const int first_window = GROUP * s.windows_per_item;
  const int end_window = LESSER(first_window + s.windows_per_item, s.window_count);
  if (s.sums_pieces) {
    for (int window = first_window; window < end_window; window++) {
      const int first = piece_of(windows, window);
      if (first >= 0) sum_columns(THE_FACTORS, pieces, WIDTH, s, -1, first, WIDTH, pieces + window * WIDTH);
    }
    return;
  }

  global T *sums = pieces + s.splits * s.window_count * WIDTH + GROUP * SUMS;
  const int end_row = FIRST_ROW(end_window);
  int at[RANK];
#if RANK == 1
  for (at[0] = FIRST_ROW(first_window); at[0] < end_row; at[0] += SUMS) {
    const int count = LESSER(SUMS, end_row - at[0]);
    for (int i = 0; i < count; i++) {
      T sum[MOST_LANES];
      sum_row(THE_FACTORS, pieces, 1, s, at[0] + i, 1, sum);
      sums[i] = sum[0];
    }
    run(ARGUMENTS, at, count, sums);
  }
#else
  for (at[0] = FIRST_ROW(first_window); at[0] < end_row; at[0]++)
    for (at[1] = 0; at[1] < WIDTH; at[1] += SUMS) {
      const int count = LESSER(SUMS, WIDTH - at[1]);
      sum_columns(windows, indptr, indices, values, x + at[1], pieces + at[1], WIDTH, s, at[0], 0, count, sums);
      run(ARGUMENTS, at, count, sums);
    }
#endif
}

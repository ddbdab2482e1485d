// What the sparse products share. Indices are of type I, entries of type V, and x and the sums of type T.
// The index space is the result's, and each sum goes through the formula. ops/library/sparse.py explains windows.
//
// With `splits`, a first launch has each window that lies inside a row sum a piece of WINDOW entries. The pieces
// make up the end of the row. Every sum has a fixed order, so results repeat.
typedef struct {
  long first_held;  // with IS_BAND, x has only the `held` rows from this one on, and other entries are left out
  int held, windows, indptr, indices, values, x;  // all but the first are offsets
  int x_pitch, window_count, windows_per_item, splits, sums_pieces, has_chunks;
} Sizes;

#define FACTORS \
  global const I *windows, global const I *indptr, global const I *indices, global const V *values, global const T *x
#define THE_FACTORS windows, indptr, indices, values, x
#define APPLY_OFFSETS windows += s.windows, indptr += s.indptr, indices += s.indices, values += s.values, x += s.x
#define FIRST_ROW(window) ((int)windows[2 * (window)])
#define FIRST_ENTRY(window) ((int)windows[2 * (window) + 1])
#define WINDOW_OF(entry, row) ((int)(((uint)(entry) + (row)) / WINDOW))  // of the row that starts at this entry
#define GROUP ((int)(get_group_id(0) + get_global_offset(0) / GROUP_SIZE))
#define WIDTH (RANK == 1 ? 1 : g.shape[RANK - 1])
#define ZERO ((T)(0))

INLINE T term(const V value, const I index, global const T *x, const Sizes s) {
  const long row = IS_BAND ? index - s.first_held : index;
  if (IS_BAND && (row < 0 || row >= s.held)) return ZERO;
  return times(value, x[RANK == 1 ? row : row * s.x_pitch]);
}

// The first entry of a window's piece, or -1 if it has none.
INLINE int piece_of(global const I *windows, const int window) {
  const int row = FIRST_ROW(window), end = FIRST_ENTRY(window), to_go = WINDOW_OF(end, row) - window;
  return row == FIRST_ROW(window + 1) && to_go > 0 ? end - to_go * WINDOW : -1;
}

// How many pieces a row has that starts in `window`, and ends before the entry `end`.
INLINE int count_pieces(const int window, const int row, const int end, const Sizes s) {
  return s.splits ? GREATER(WINDOW_OF(end, row + 1) - window - 1, 0) : 0;
}

#define MOST_LANES 8

// One work-item's sums of a stretch of entries, for `lanes` neighbouring columns of x.
INLINE void sum_entries(FACTORS, const Sizes s, const int first, const int end, const int lanes, T *sums) {
  UNROLL for (int lane = 0; lane < MOST_LANES; lane++) sums[lane] = ZERO;
  SERIAL_LOOP for (int k = first; k < end; k++)
    UNROLL for (int lane = 0; lane < MOST_LANES; lane++)
      if (lane < lanes) sums[lane] = plus(sums[lane], term(values[k], indices[k], x + lane, s));
}

// Likewise of a whole row. `pieces` has `width` sums for each window.
INLINE void sum_row(FACTORS, global const T *pieces, const int width, const Sizes s, const int row, const int lanes,
                    T *sums) {
  const int first = indptr[row], end = indptr[row + 1];
  if (end - first < WINDOW) {
    sum_entries(THE_FACTORS, s, first, end, lanes, sums);
    return;
  }
  const int window = WINDOW_OF(first, row), count = count_pieces(window, row, end, s);
  sum_entries(THE_FACTORS, s, first, end - count * WINDOW, lanes, sums);
  for (int k = window + 1; k <= window + count; k++)
    UNROLL for (int lane = 0; lane < MOST_LANES; lane++)
      if (lane < lanes) sums[lane] = plus(sums[lane], pieces[k * width + lane]);
}

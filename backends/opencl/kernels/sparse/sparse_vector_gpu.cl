// A work-group takes one window. Its work-items stream the entries side by side, whatever rows those are in, and stage
// the terms in local memory. Then each sums some rows. Only the last row can outrun the stage, and what is left of it
// is added to the last terms, which are always its own.
#define BATCH (GROUP_SIZE * EACH)
#define STAGE ((WINDOW + GROUP_SIZE + BATCH - 1) / BATCH * BATCH)
#define CHUNK 16  // long rows add up sums of so many terms
#define PADDED(k) ((k) + (k) / CHUNK)  // or rows of 8 or 16 terms would all start in one bank

// This work-item's terms of the batch that starts at `first`, or zeros from `end` on.
// It reads the last entry again rather than branch, so that all its loads are under way together.
INLINE void load_terms(FACTORS, const Sizes s, const int first, const int end, T *own) {
  const int start = first + get_local_id(0), last = GREATER(end - 1, 0);
  I index[EACH];
  V value[EACH];
  UNROLL for (int e = 0; e < EACH; e++) index[e] = indices[LESSER(start + e * GROUP_SIZE, last)];
  UNROLL for (int e = 0; e < EACH; e++) value[e] = values[LESSER(start + e * GROUP_SIZE, last)];
  UNROLL for (int e = 0; e < EACH; e++) own[e] = term(value[e], index[e], x, s);
  UNROLL for (int e = 0; e < EACH; e++)
    if (start + e * GROUP_SIZE >= end) own[e] = ZERO;
}

INLINE T sum_staged(local const T *terms, local const T *chunks, uint k, const uint end, const bool has_chunks) {
  T sum = ZERO;
  if (has_chunks && end - k >= 2 * CHUNK) {
    const uint first_chunk = (k + CHUNK - 1) / CHUNK, end_chunk = end / CHUNK;
    ROLLED for (; k < first_chunk * CHUNK; k++) sum = plus(sum, terms[PADDED(k)]);
    for (uint chunk = first_chunk; chunk < end_chunk; chunk++) sum = plus(sum, chunks[chunk]);
    k = end_chunk * CHUNK;
  }
  ROLLED for (; k < end; k++) sum = plus(sum, terms[PADDED(k)]);
  return sum;
}

KERNEL void sparse(FACTORS, global T *pieces, PARAMETERS, const Sizes s) {
  local T terms[PADDED(STAGE)], chunks[STAGE / CHUNK];
  APPLY_OFFSETS;
  const uint id = get_local_id(0);
  const int window = GROUP, first_row = FIRST_ROW(window), end_row = FIRST_ROW(window + 1);
  const int first = s.sums_pieces ? piece_of(windows, window) : FIRST_ENTRY(window);
  if (s.sums_pieces ? first < 0 : first_row == end_row) return;
  const int piece_count = s.sums_pieces ? 0 : count_pieces(window, end_row - 1, FIRST_ENTRY(window + 1), s);
  const int end = s.sums_pieces ? first + WINDOW : FIRST_ENTRY(window + 1) - piece_count * WINDOW;

  // The bounds of this work-item's next two rows are always on their way.
#define BOUNDS(row) (int2)((int)indptr[LESSER(row, end_row)], (int)indptr[LESSER((row) + 1, end_row)])
  int row = first_row + id;
  int2 bounds = BOUNDS(row), next = BOUNDS(row + GROUP_SIZE);

  T own[EACH];
  ROLLED for (uint done = 0; done < STAGE; done += BATCH) {
    load_terms(THE_FACTORS, s, first + done, end, own);
    UNROLL for (int e = 0; e < EACH; e++) terms[PADDED(done + e * GROUP_SIZE + id)] = own[e];
  }
  const bool has_rest = end - first > STAGE || piece_count > 0;
  if (has_rest) {
    T rest = own[EACH - 1];
    ROLLED for (int k = first + STAGE; k < end; k += BATCH) {
      load_terms(THE_FACTORS, s, k, end, own);
      UNROLL for (int e = 0; e < EACH; e++) rest = plus(rest, own[e]);
    }
    for (int k = id; k < piece_count; k += GROUP_SIZE) rest = plus(rest, pieces[window + 1 + k]);
    terms[PADDED(STAGE - GROUP_SIZE + id)] = rest;
  }
  LOCAL_BARRIER;
  for (uint chunk = id; chunk < (s.has_chunks ? STAGE / CHUNK : 0); chunk += GROUP_SIZE) {
    T sum = ZERO;
    UNROLL for (int k = 0; k < CHUNK; k++) sum = plus(sum, terms[PADDED(chunk * CHUNK) + k]);
    chunks[chunk] = sum;
  }
  LOCAL_BARRIER;

  if (s.sums_pieces && id == 0) pieces[window] = sum_staged(terms, chunks, 0, WINDOW, s.has_chunks);
  ROLLED for (; row < end_row; row += GROUP_SIZE) {  // a window that has a piece has no rows
    const Inputs inputs = fetch(ARGUMENTS, &row);
    const int stop = has_rest && row == end_row - 1 ? STAGE : bounds.y - first;
    const T sum = sum_staged(terms, chunks, bounds.x - first, stop, s.has_chunks);
    bounds = next;
    if (row + 2 * GROUP_SIZE < end_row) next = BOUNDS(row + 2 * GROUP_SIZE);
    store(ARGUMENTS, &row, evaluate(ARGUMENTS, inputs, sum));
  }
}

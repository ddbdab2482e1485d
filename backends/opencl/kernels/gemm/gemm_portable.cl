// Products on any GPU, in OpenCL C 1.2. A work-group of SIDE x SIDE work-items computes one tile, and each
// work-item ROWS x COLUMNS sums of it, in quads so that local memory is read in vectors. The next
// slices of the factors are fetched into registers while the current ones are multiplied.
#pragma OPENCL FP_CONTRACT ON
#define TILE_ROWS (SIDE * ROWS)
#define TILE_COLUMNS (SIDE * COLUMNS)
#define QUAD_INDEX(thread, e) ((e) / 4 * (4 * SIDE) + (thread) * 4 + (e) % 4)

// Neighbouring work-items fetch neighbours in memory. All sizes are powers of two, so the place of
// element e of a work-item's share is that of its first plus that of number e * GROUP_SIZE.
#define SHARE(TILE) (TILE * DEPTH / GROUP_SIZE)
#define OUTER(TILE, ALONG_K, number) (int)(ALONG_K ? (number) / DEPTH : (number) % TILE)
#define INNER(TILE, ALONG_K, number) (int)(ALONG_K ? (number) % DEPTH : (number) / TILE)
// Unsigned, since the offset of an element that does not exist may wrap.
#define OFFSET(factor, TILE, ALONG_K, number) \
  (OUTER(TILE, ALONG_K, number) * (uint)factor.outer + INNER(TILE, ALONG_K, number) * (uint)factor.inner)
#define FETCH(next, base, start, factor, count, k_left, TILE, ALONG_K)                                 \
  UNROLL for (int e = 0; e < SHARE(TILE); e++) {                                                       \
    const int exists = OUTER(TILE, ALONG_K, e * GROUP_SIZE) < (count) - OUTER(TILE, ALONG_K, id) &&    \
                       INNER(TILE, ALONG_K, e * GROUP_SIZE) < (k_left) - INNER(TILE, ALONG_K, id);     \
    next[e] = exists ? base[(int)(start + OFFSET(factor, TILE, ALONG_K, e * GROUP_SIZE))] : (S)(0);    \
  }                                                                                                    \
  start += DEPTH * (uint)factor.inner;
#define FETCH_BOTH(k_left)                                                       \
  FETCH(next_a, a_base, a_start, p.a, rows, k_left, TILE_ROWS, A_ALONG_K)        \
  FETCH(next_b, b_base, b_start, p.b, columns, k_left, TILE_COLUMNS, B_ALONG_K)
#define STAGE(slice, next, TILE, ALONG_K)                                                              \
  UNROLL for (int e = 0; e < SHARE(TILE); e++)                                                         \
    slice[INNER(TILE, ALONG_K, id) + INNER(TILE, ALONG_K, e * GROUP_SIZE)]                             \
         [OUTER(TILE, ALONG_K, id) + OUTER(TILE, ALONG_K, e * GROUP_SIZE)] = next[e];

KERNEL void gemm(global const S *a_base, global const S *b_base, PARAMETERS, const Product p) {
  local S a_slice[DEPTH][TILE_ROWS + 4] ALIGNED(16), b_slice[DEPTH][TILE_COLUMNS + 4] ALIGNED(16);
  const uint id = get_local_id(0);
  const int y = id / SIDE, x = id % SIDE;
  int at[RANK];
  const int2 corner = find_tile(g, TILE_ROWS, TILE_COLUMNS, at);
  const int rows = g.shape[ROW] - corner.x, columns = g.shape[COLUMN] - corner.y, extent = summed_extent(p, at);
  uint a_start = factor_start(p.a, at) + corner.x * p.a.outer + OFFSET(p.a, TILE_ROWS, A_ALONG_K, id);
  uint b_start = factor_start(p.b, at) + corner.y * p.b.outer + OFFSET(p.b, TILE_COLUMNS, B_ALONG_K, id);

  S sums[ROWS][COLUMNS], next_a[SHARE(TILE_ROWS)], next_b[SHARE(TILE_COLUMNS)];
  UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < COLUMNS; j++) sums[i][j] = (S)(0);
  FETCH_BOTH(extent)
  for (int k_left = extent; k_left > 0; k_left -= DEPTH) {
    LOCAL_BARRIER;
    STAGE(a_slice, next_a, TILE_ROWS, A_ALONG_K)
    STAGE(b_slice, next_b, TILE_COLUMNS, B_ALONG_K)
    FETCH_BOTH(k_left - DEPTH)  // before the barrier, or a compiler may put the loads off
    LOCAL_BARRIER;
    DEPTH_LOOP for (int k = 0; k < DEPTH; k++) {
      S left[ROWS], right[COLUMNS];
      UNROLL for (int i = 0; i < ROWS; i++) left[i] = a_slice[k][QUAD_INDEX(y, i)];
      UNROLL for (int j = 0; j < COLUMNS; j++) right[j] = b_slice[k][QUAD_INDEX(x, j)];
      UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < COLUMNS; j++)
        sums[i][j] = MULTIPLY_ADD(left[i], right[j], sums[i][j]);
    }
  }

  // The formula may be long, so it is not unrolled over the rows; the sums shift up through row 0 instead.
  ROLLED for (int i = 0; i < ROWS; i++) {
    at[ROW] = corner.x + QUAD_INDEX(y, i);
    UNROLL for (int j = 0; j < COLUMNS; j++) {
      at[COLUMN] = corner.y + QUAD_INDEX(x, j);
      if (at[ROW] < g.shape[ROW] && at[COLUMN] < g.shape[COLUMN]) store(ARGUMENTS, at, compute(ARGUMENTS, at, (T)sums[0][j]));
      UNROLL for (int below = 1; below < ROWS; below++) sums[below - 1][j] = sums[below][j];
    }
  }
}

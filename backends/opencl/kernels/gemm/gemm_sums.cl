// What the kernels for NVIDIA's matrix units share at their end: the sums pass through local memory,
// so that the formula reads and writes whole rows.
#define OUT_PITCH (TILE_COLUMNS + 8)
#define OUT_SIZE (TILE_ROWS * OUT_PITCH)
#define OUT_LINES (GROUP_SIZE / (TILE_COLUMNS / PARTS))

INLINE void lay_out_sums(local S *out, const Lane lane, S sums[DOWN][ACROSS][4]) {
  AWAIT_COPIES(0);
  LOCAL_BARRIER;
  local S *corner = out + (lane.row + lane.quad) * OUT_PITCH + lane.column + 2 * lane.member;
  EACH_SUM if (e % 2) *(local S2 *)(corner + (i * 16 + e / 2 * 8) * OUT_PITCH + j * 8) = (S2)(sums[i][j][e & 2], sums[i][j][e]);
}

INLINE void apply_formula(PARAMETERS, int *at, const Tile tile, local const S *out) {
  const uint id = get_local_id(0);
  const int column = id % (TILE_COLUMNS / PARTS), height = LESSER(tile.rows, TILE_ROWS);
  LOCAL_BARRIER;
  if (column * PARTS >= tile.columns) return;
  at[COLUMN] = tile.corner.y + column;
  ROLLED for (int first = id / (TILE_COLUMNS / PARTS); first < height; first += EACH * OUT_LINES) {
    Inputs inputs[EACH];
    T products[EACH];
    UNROLL for (int e = 0; e < EACH; e++) {
      const int row = first + e * OUT_LINES < height ? first + e * OUT_LINES : first;
      at[ROW] = tile.corner.x + row;
      inputs[e] = fetch(ARGUMENTS, at);
      products[e] = ((local const T *)(out + row * OUT_PITCH))[column];
    }
    UNROLL for (int e = 0; e < EACH; e++) {
      const Results results = evaluate(ARGUMENTS, inputs[e], products[e]);
      at[ROW] = tile.corner.x + first + e * OUT_LINES;
      if (first + e * OUT_LINES < height) store(ARGUMENTS, at, results);
    }
  }
}

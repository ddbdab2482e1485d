// The end of the products of residues. A plane of the result is a matrix of blocks of 16 x 8, and a block has a word
// for each lane, with the residues of its four sums.
#define OUTPUTS global const int *doubts, global uint *residues
#define OUTPUT_NAMES doubts, residues

INLINE int begin(OUTPUTS, const Tiles t, const Tile tile) { return !doubts[tile.row * t.across + tile.column]; }

INLINE void finish(OUTPUTS, const Tiles t, const Tile tile, int sums[DOWN][ACROSS][4]) {
  const uint modulus = MODULUS[tile.plane], reciprocal = UINT_MAX / modulus, lift = modulus << 23;  // above any sum
  const int blocks_across = t.across * (TILE_COLUMNS / 8);
  const long row = ((long)tile.plane * t.down + tile.row) * (TILE_ROWS / 16) + WARP_ROW / 16;
  residues += (row * blocks_across + (tile.column * TILE_COLUMNS + WARP_COLUMN) / 8) * 32 + LANE;
  EACH_BLOCK {
    uint word = 0;
    UNROLL for (int e = 0; e < 4; e++) {
      const uint sum = sums[i][j][e] + lift, rest = sum - mul_hi(sum, reciprocal) * modulus;  // below twice the modulus
      word += min(rest, rest - modulus) << 8 * e;
    }
    residues[(i * blocks_across + j) * 32] = word;
  }
}

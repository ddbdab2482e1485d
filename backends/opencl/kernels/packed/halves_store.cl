// The end of a product of float16 factors: its sums are rounded into a dense stack.
#define OUTPUTS global ushort *result, const int rows, const int columns
#define OUTPUT_NAMES result, rows, columns

INLINE int begin(OUTPUTS, const Tiles t, const Tile tile) { return 1; }

INLINE void finish(OUTPUTS, const Tiles t, const Tile tile, float sums[DOWN][ACROSS][4]) {
  const int top = tile.row * TILE_ROWS + WARP_ROW + LANE / 4, left = tile.column * TILE_COLUMNS + WARP_COLUMN + LANE % 4 * 2;
  result += ((long)tile.plane * rows + top) * columns + left;
  EACH_BLOCK UNROLL for (int e = 0; e < 4; e += 2) {
    const int down = i * 16 + e * 4, room = top + down < rows ? columns - left - j * 8 : 0;
    const uint first = half_to_bits(sums[i][j][e]), second = half_to_bits(sums[i][j][e + 1]);
    global ushort *pair = result + (long)down * columns + j * 8;
    if (columns % 2 == 0) {
      if (room > 0) *(global uint *)pair = first | second << 16;
    } else {
      if (room > 0) pair[0] = first;
      if (room > 1) pair[1] = second;
    }
  }
}

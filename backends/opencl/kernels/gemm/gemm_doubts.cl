// Whether a work-group's tile meets a square that an emulated product has left in doubt: see ozaki_squares.cl.
INLINE int is_in_doubt(global const int *doubts, const Geometry g, const int tile_rows, const int tile_columns) {
  int at[RANK], found = 0;
  const int2 corner = find_tile(g, tile_rows, tile_columns, at);
  const int bottom = LESSER(corner.x + tile_rows, g.shape[ROW]), right = LESSER(corner.y + tile_columns, g.shape[COLUMN]);
  for (int row = corner.x / SQUARE * SQUARE; row < bottom; row += SQUARE)
    for (int column = corner.y / SQUARE * SQUARE; column < right; column += SQUARE)
      found |= square_is_in_doubt(doubts, row, column, g.shape[ROW], g.shape[COLUMN]);
  return found;
}

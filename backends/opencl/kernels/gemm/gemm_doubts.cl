// Whether a work-group's tile meets one that an emulated product has left in doubt. Those are DOUBT_ROWS x DOUBT_COLUMNS.
INLINE int is_in_doubt(global const int *doubts, const Geometry g, const int tile_rows, const int tile_columns) {
  int at[RANK], found = 0;
  const int2 corner = find_tile(g, tile_rows, tile_columns, at);
  const int bottom = LESSER(corner.x + tile_rows, g.shape[ROW]), right = LESSER(corner.y + tile_columns, g.shape[COLUMN]);
  const int across = (g.shape[COLUMN] + DOUBT_COLUMNS - 1) / DOUBT_COLUMNS;
  for (int row = corner.x / DOUBT_ROWS; row * DOUBT_ROWS < bottom; row++)
    for (int column = corner.y / DOUBT_COLUMNS; column * DOUBT_COLUMNS < right; column++) found |= doubts[row * across + column];
  return found;
}

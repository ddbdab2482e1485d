// Doubts are noted for tiles of DOUBT_ROWS x DOUBT_COLUMNS, and hold for the whole square of SQUARE x SQUARE around
// them. So an element and its mirror image are computed in the same way, and A A^T is exactly symmetric.
INLINE int square_is_in_doubt(global const int *doubts, const uint row, const uint column, const uint rows, const uint columns) {
  const uint top = row / SQUARE * (SQUARE / DOUBT_ROWS), left = column / SQUARE * (SQUARE / DOUBT_COLUMNS);
  const uint down = (rows + DOUBT_ROWS - 1) / DOUBT_ROWS, across = (columns + DOUBT_COLUMNS - 1) / DOUBT_COLUMNS;
  int found = 0;
  UNROLL for (int i = 0; i < SQUARE / DOUBT_ROWS; i++) UNROLL for (int j = 0; j < SQUARE / DOUBT_COLUMNS; j++)
    found |= doubts[LESSER(top + i, down - 1) * across + LESSER(left + j, across - 1)];
  return found;
}

// The end of the product of magnitudes: a tile is in doubt if any of its sums is below `least`.
#define OUTPUTS global int *doubts, const int least
#define OUTPUT_NAMES doubts, least

INLINE int begin(OUTPUTS, const Tiles t, const Tile tile) {
  if (get_local_id(0) == 0) doubts[tile.row * t.across + tile.column] = 0;
  BARRIER;
  return 1;
}

INLINE void finish(OUTPUTS, const Tiles t, const Tile tile, int sums[DOWN][ACROSS][4]) {
  int smallest = INT_MAX;
  EACH_SUM smallest = min(smallest, sums[i][j][e]);
  if (smallest < least) atomic_or(doubts + tile.row * t.across + tile.column, 1);
}

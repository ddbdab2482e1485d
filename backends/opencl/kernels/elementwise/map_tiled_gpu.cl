// For operands that run along different axes, the last two. Neighbouring work-items take a patch
// of both, ACROSS wide, so that every operand uses the whole of each memory sector that it touches.
typedef struct { int tiles_across, tiles_down; } Sizes;

ENTRY(map) {
  const uint group = GROUP_NUMBER, band = group / s.tiles_across, outer = band / s.tiles_down;
  const int first = (group - band * s.tiles_across) * (ACROSS * EACH) + get_local_id(0) % ACROSS;
  const int row = (band - outer * s.tiles_down) * (GROUP_SIZE / ACROSS) + get_local_id(0) / ACROSS;
  const int columns = g.shape[RANK - 1];
  if (row >= g.shape[RANK - 2] || first >= columns) return;
  int at[RANK];
  unravel(g, outer, 0, RANK - 2, NO_AXIS, at);
  at[RANK - 2] = row;
  Inputs inputs[EACH];
  UNROLL for (int e = 0; e < EACH; e++) {
    at[RANK - 1] = first + e * ACROSS < columns ? first + e * ACROSS : first;
    inputs[e] = fetch(ARGUMENTS, at);
  }
  UNROLL for (int e = 0; e < EACH; e++) {
    at[RANK - 1] = first + e * ACROSS;
    if (at[RANK - 1] < columns) store(ARGUMENTS, at, evaluate(ARGUMENTS, inputs[e]));
  }
}

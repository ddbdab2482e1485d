// Each work-item takes EACH elements, and loads them all before it computes any, to keep memory busy.
typedef struct { int count; } Sizes;

ENTRY(map) {
  const int first = (int)GROUP_NUMBER * (GROUP_SIZE * EACH) + get_local_id(0);
  int at[EACH][RANK];
  Inputs inputs[EACH];
  UNROLL for (int e = 0; e < EACH; e++) {
    // Past the end, read an element of this work-item's own again rather than branch.
    const int position = first + e * GROUP_SIZE;
    if (e == 0 && position >= s.count) return;
    unravel(g, position < s.count ? position : first, 0, RANK, NO_AXIS, at[e]);
    inputs[e] = fetch(ARGUMENTS, at[e]);
  }
  UNROLL for (int e = 0; e < EACH; e++)
    if (first + e * GROUP_SIZE < s.count) store(ARGUMENTS, at[e], evaluate(ARGUMENTS, inputs[e]));
}

// The first KEPT axes index results and the rest their terms. A work-group is a rectangle of
// 2^log_width results by as many folders as fit; it folds one split, `span` terms, of each result.
// Terms are added in short stretches, then the stretches, then the folders, to keep rounding small.
typedef struct { int results, terms, log_width, log_folders, groups_per_split, span, split_stride; } Sizes;

#define STRETCH 32

KERNEL void reduce(PARAMETERS, const Sizes s) {
  local T folded[GROUP_SIZE];
  const int id = get_local_id(0), width = 1 << s.log_width, folders = 1 << s.log_folders;
  // Neighbouring work-items run along the lane axis, whichever side it is on.
  const int column = LANE < KEPT ? id & (width - 1) : id >> s.log_folders;
  const int folder = LANE < KEPT ? id >> s.log_width : id & (folders - 1);
  const int next_folder = LANE < KEPT ? width : 1;
  const int split = get_group_id(0) / (uint)s.groups_per_split;
  const int result = ((get_group_id(0) - split * s.groups_per_split) << s.log_width) + column;
  const int last = result < s.results ? split * s.span + LESSER(s.span, s.terms - split * s.span) : 0;

  int at[RANK];
  unravel(g, result, 0, KEPT, NO_AXIS, at);
  T total = NEUTRAL;
  int term = split * s.span + folder;
  while (term + (EACH - 1) * folders < last) {
    T part = NEUTRAL;
    for (int step = 0; step < STRETCH && term + (EACH - 1) * folders < last; step++, term += EACH * folders) {
      Inputs inputs[EACH];
      UNROLL for (int e = 0; e < EACH; e++) {
        unravel(g, term + e * folders, KEPT, RANK, NO_AXIS, at);
        inputs[e] = fetch(ARGUMENTS, at);
      }
      T few = evaluate(ARGUMENTS, inputs[0]).out0;
      UNROLL for (int e = 1; e < EACH; e++) few = combine(few, evaluate(ARGUMENTS, inputs[e]).out0);
      part = combine(part, few);
    }
    total = combine(total, part);
  }
#if EACH > 1
  ROLLED for (; term < last; term += folders) {
    unravel(g, term, KEPT, RANK, NO_AXIS, at);
    total = combine(total, compute(ARGUMENTS, at).out0);
  }
#endif

  folded[id] = total;
  for (int distance = folders / 2; distance > 0; distance /= 2) {
    LOCAL_BARRIER;
    if (folder < distance) folded[id] = combine(folded[id], folded[id + distance * next_folder]);
  }
  if (folder == 0 && result < s.results) {
    UNROLL for (int axis = KEPT; axis < RANK; axis++) at[axis] = 0;
    out0[result_at(ARGUMENTS, at) + split * s.split_stride] = folded[id];
  }
}

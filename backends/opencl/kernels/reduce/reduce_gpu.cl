// The first KEPT axes index results and the rest their terms. A work-group is a rectangle of
// 2^log_width results by as many workers as fit; it reduces one split, `span` terms, of each result.
// Terms are added in short stretches, then the stretches, then the workers, to keep rounding small.
typedef struct { int results, terms, log_width, log_workers, groups_per_split, span, splits, split_stride; } Sizes;

#define STRETCH 32

// Leaves each result with its first worker.
INLINE T reduce_workers(local T *reduced, const T own, const int worker, const int workers, const int next_worker) {
  const int id = get_local_id(0);
  reduced[id] = own;
  for (int distance = workers / 2; distance > 0; distance /= 2) {
    LOCAL_BARRIER;
    if (worker < distance) reduced[id] = combine(reduced[id], reduced[id + distance * next_worker]);
  }
  return reduced[id];
}

// With JOINS, the group that finishes last reduces the splits, in order, which saves a launch.
// The workspace has COUNTERS zeros, which are left as they were found, and then room for the splits' results.
#if JOINS
KERNEL void reduce(global int *workspace, PARAMETERS, const Sizes s) {
  local int finished;
#else
ENTRY(reduce) {
#endif
  LOCAL_ARRAY(T, reduced);
  const int id = get_local_id(0), width = 1 << s.log_width, workers = 1 << s.log_workers;
  // Neighbouring work-items run along the lane axis, whichever side it is on.
  const int column = LANE < KEPT ? id & (width - 1) : id >> s.log_workers;
  const int worker = LANE < KEPT ? id >> s.log_width : id & (workers - 1);
  const int next_worker = LANE < KEPT ? width : 1;
  const uint group = GROUP_NUMBER;
  const int split = group / s.groups_per_split, rectangle = group - split * s.groups_per_split;
  const int result = (rectangle << s.log_width) + column;
  const int last = result < s.results ? split * s.span + LESSER(s.span, s.terms - split * s.span) : 0;

  int at[RANK];
  unravel(g, result, 0, KEPT, NO_AXIS, at);
  T total = NEUTRAL;
  int term = split * s.span + worker;
  while (term + (EACH - 1) * workers < last) {
    T part = NEUTRAL;
    for (int step = 0; step < STRETCH && term + (EACH - 1) * workers < last; step++, term += EACH * workers) {
      Inputs inputs[EACH];
      UNROLL for (int e = 0; e < EACH; e++) {
        unravel(g, term + e * workers, KEPT, RANK, NO_AXIS, at);
        inputs[e] = fetch(ARGUMENTS, at);
      }
      T few = evaluate(ARGUMENTS, inputs[0]).out0;
      UNROLL for (int e = 1; e < EACH; e++) few = combine(few, evaluate(ARGUMENTS, inputs[e]).out0);
      part = combine(part, few);
    }
    total = combine(total, part);
  }
#if EACH > 1
  ROLLED for (; term < last; term += workers) {
    unravel(g, term, KEPT, RANK, NO_AXIS, at);
    total = combine(total, compute(ARGUMENTS, at).out0);
  }
#endif

  total = reduce_workers(reduced, total, worker, workers, next_worker);
  const bool has_result = worker == 0 && result < s.results;

#if JOINS
  global volatile T *parts = (global volatile T *)(workspace + COUNTERS) + result;
  if (has_result) parts[split * s.results] = total;
  DEVICE_FENCE;
  BARRIER;
  if (id == 0) finished = atomic_inc(workspace + rectangle) + 1;
  LOCAL_BARRIER;
  if (finished < s.splits) return;
  DEVICE_FENCE;
  if (id == 0) workspace[rectangle] = 0;
  total = NEUTRAL;
  for (int first = worker; first < s.splits && result < s.results; first += 8 * workers) {
    T few[8];
    UNROLL for (int e = 0; e < 8; e++) {
      few[e] = NEUTRAL;
      if (first + e * workers < s.splits) few[e] = parts[(first + e * workers) * s.results];
    }
    UNROLL for (int e = 1; e < 8; e++) few[0] = combine(few[0], few[e]);
    total = combine(total, few[0]);
  }
  total = reduce_workers(reduced, total, worker, workers, next_worker);
#endif

  if (has_result) {
    UNROLL for (int axis = KEPT; axis < RANK; axis++) at[axis] = 0;
    out0[result_at(ARGUMENTS, at) + (JOINS ? 0 : split * s.split_stride)] = total;
  }
}

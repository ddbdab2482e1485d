// The first KEPT axes index results and the rest their terms. A work-item takes `per_item` tasks,
// and of each one split of `span` steps. Short stretches are added first, to keep rounding small.
typedef struct { Runs runs; int tasks, steps, per_item, items_per_split, span, split_stride; } Sizes;

#if LANE < KEPT
#define STRETCH 128

// A task is a run of results, and a step adds one term to each.
INLINE void fold(PARAMETERS, const Sizes s, const int task, const int first, const int last, const int offset) {
  T terms[RUN] ALIGNED(64), part[RUN] ALIGNED(64), total[RUN] ALIGNED(64);
  int at[RANK];
  const int count = locate(g, s.runs, task, 0, KEPT, at);
  EACH_LANE total[i] = NEUTRAL;
  for (int start = first; start < last; start += STRETCH) {
    EACH_LANE part[i] = NEUTRAL;
    for (int step = start; step < LESSER(start + STRETCH, last); step++) {
      unravel(g, step, KEPT, RANK, NO_AXIS, at);
      run(ARGUMENTS, at, count, terms);
      EACH_LANE part[i] = combine(part[i], terms[i]);
    }
    EACH_LANE total[i] = combine(total[i], part[i]);
  }
  global T *out = out0 + result_at(ARGUMENTS, at) + offset;
  for (int i = 0; i < count; i++) out[i * g.out0[LANE]] = total[i];
}

#else
#define WIDTH 16

// A task is one result, and a step adds a run of terms to it.
INLINE void fold(PARAMETERS, const Sizes s, const int task, const int first, const int last, const int offset) {
  T terms[RUN] ALIGNED(64), part[WIDTH] ALIGNED(64), total[WIDTH] ALIGNED(64);
  int at[RANK];
  unravel(g, task, 0, KEPT, NO_AXIS, at);
  for (int i = 0; i < WIDTH; i++) total[i] = NEUTRAL;
  for (int step = first; step < last; step++) {
    const int count = locate(g, s.runs, step, KEPT, RANK, at);
    run(ARGUMENTS, at, count, terms);
    for (int i = count; i % WIDTH; i++) terms[i] = NEUTRAL;
    for (int i = 0; i < WIDTH; i++) part[i] = terms[i];
    for (int start = WIDTH; start < count; start += WIDTH) {
      INDEPENDENT for (int i = 0; i < WIDTH; i++) part[i] = combine(part[i], terms[start + i]);
    }
    INDEPENDENT for (int i = 0; i < WIDTH; i++) total[i] = combine(total[i], part[i]);
  }
  UNROLL for (int distance = WIDTH / 2; distance > 0; distance /= 2)
    UNROLL for (int i = 0; i < distance; i++) total[i] = combine(total[i], total[i + distance]);
  out0[result_at(ARGUMENTS, at) + offset] = total[0];
}
#endif

KERNEL void reduce(PARAMETERS, const Sizes s) {
  const int split = get_global_id(0) / s.items_per_split, first = get_global_id(0) % s.items_per_split * s.per_item;
  const int first_step = split * s.span, last_step = first_step + LESSER(s.span, s.steps - first_step);
  for (int task = first; task < LESSER(first + s.per_item, s.tasks); task++)
    fold(ARGUMENTS, s, task, first_step, last_step, split * s.split_stride);
}

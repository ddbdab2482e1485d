// The first KEPT axes index results and the rest their terms. A work-item takes `per_item` tasks,
// and of each one split of `span` steps. Short stretches are added first, to keep rounding small.
//
// A core gets more from memory in several streams than in one, so WAYS rows take turns, a PIECE of lanes at a time.
typedef struct { Runs runs; int tasks, steps, per_item, items_per_split, span, split_stride; } Sizes;

#define WAYS 4
#define PIECE 64

// Combine `count` lanes of each of `ways` runs with totals, which lie `per_way` and `per_lane` apart.
INLINE void run_in_turns(PARAMETERS, int at[WAYS][RANK], const int ways, const int count, T *totals, const int per_way,
                         const int per_lane) {
  for (int done = 0; done < count; done += PIECE)
    ROLLED for (int way = 0; way < ways; way++) {
      run(ARGUMENTS, at[way], LESSER(PIECE, count - done), totals + way * per_way + done * per_lane);
      at[way][LANE] += PIECE;
    }
}

#if LANE < KEPT
#define STRETCH 128
#define LONG_RUN (4 * RUN)
#define TASKS_AT_ONCE 1

// A task is a run of results, and a step adds one term to each.
INLINE void reduce_tasks(PARAMETERS, const Sizes s, const int task, const int tasks, const int first, const int last,
                 const int offset) {
  T part[LONG_RUN] ALIGNED(64), total[LONG_RUN] ALIGNED(64);
  int corner[RANK], at[WAYS][RANK];
  const int count = locate(g, s.runs, task, 0, KEPT, corner);
  EACH_OF_RUN total[i] = NEUTRAL;
  for (int start = first; start < last; start += STRETCH) {
    EACH_OF_RUN part[i] = NEUTRAL;
    for (int step = start; step < LESSER(start + STRETCH, last); step += WAYS) {
      const int ways = LESSER(WAYS, last - step);
      ROLLED for (int way = 0; way < ways; way++) {
        UNROLL for (int axis = 0; axis < KEPT; axis++) at[way][axis] = corner[axis];
        unravel(g, step + way, KEPT, RANK, NO_AXIS, at[way]);
      }
      run_in_turns(ARGUMENTS, at, ways, count, part, 0, 1);
    }
    EACH_OF_RUN total[i] = combine(total[i], part[i]);
  }
  UNROLL for (int axis = KEPT; axis < RANK; axis++) corner[axis] = 0;
  global T *out = out0 + result_at(ARGUMENTS, corner) + offset;
  for (int i = 0; i < count; i++) out[i * g.out0[LANE]] = total[i];
}

#else
#define WIDTH 8
#define TASKS_AT_ONCE WAYS

INLINE T reduce_in_halves(T *totals, int count) {
  count = (count + WIDTH - 1) / WIDTH * WIDTH;
  while (count > WIDTH) {
    const int left = (count / WIDTH + 1) / 2 * WIDTH;
    INDEPENDENT for (ptrdiff_t i = 0; i < count - left; i++) totals[i] = combine(totals[i], totals[i + left]);
    count = left;
  }
  UNROLL for (int left = WIDTH / 2; left > 0; left /= 2)
    UNROLL for (int i = 0; i < left; i++) totals[i] = combine(totals[i], totals[i + left]);
  return totals[0];
}

// A task is one result, and a step adds a run of terms to its totals.
INLINE void reduce_tasks(PARAMETERS, const Sizes s, const int task, const int tasks, const int first, const int last,
                 const int offset) {
  T totals[WAYS * PIECE] ALIGNED(64);
  int at[WAYS][RANK];
  const int count = LESSER(g.shape[LANE], PIECE);
  ROLLED for (int way = 0; way < tasks; way++) {
    unravel(g, task + way, 0, KEPT, NO_AXIS, at[way]);
    // All of them, though `count` would do: Intel's compiler gets the shorter loop wrong.
    for (int i = 0; i < PIECE; i++) totals[way * PIECE + i] = NEUTRAL;
  }
  for (int step = first; step < last; step++) {
    const int length = locate(g, s.runs, step, KEPT, RANK, at[0]);
    UNROLL for (int way = 1; way < WAYS; way++) UNROLL for (int axis = KEPT; axis < RANK; axis++) at[way][axis] = at[0][axis];
    run_in_turns(ARGUMENTS, at, tasks, length, totals, PIECE, 0);
  }
  ROLLED for (int way = 0; way < tasks; way++)
    out0[result_at(ARGUMENTS, at[way]) + offset] = reduce_in_halves(totals + way * PIECE, count);
}
#endif

ENTRY(reduce) {
  const int split = GROUP_NUMBER / s.items_per_split, first = GROUP_NUMBER % s.items_per_split * s.per_item;
  const int first_step = split * s.span, last_step = first_step + LESSER(s.span, s.steps - first_step);
  const int last = LESSER(first + s.per_item, s.tasks);
  for (int task = first; task < last; task += TASKS_AT_ONCE)
    reduce_tasks(ARGUMENTS, s, task, LESSER(TASKS_AT_ONCE, last - task), first_step, last_step, split * s.split_stride);
}

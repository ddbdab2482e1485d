// Fills `count` elements of the runs, from the position `first` on. A work-item finds the run in which its share
// begins, and goes on from there. T has the size of the values.
typedef struct { long first; int values, values_step, ends, ends_step, runs, count, per_item, unused; } Sizes;

#define END(run) (ends[s.ends + (run) * s.ends_step] - s.first)
#define AHEAD 8

KERNEL void repeat(global const T *values, global const long *ends, global T *result, const Sizes s) {
  int at = get_global_id(0) * s.per_item, run = 0;
  if (at >= s.count) return;
  const int last = at + LESSER(s.per_item, s.count - at);
  for (int left = s.runs; left > 1; left -= left / 2) run += (END(run + left / 2 - 1) <= at) * (left / 2);
  for (; at < last && run < s.runs; run++) {
    const T value = values[s.values + run * s.values_step];
    const int stop = LESSER(END(run), last);
    // The next runs overwrite what is too much, which costs less than a branch on each short length.
    for (; IS_CPU && at + AHEAD <= last; at += AHEAD) {
      UNROLL for (int e = 0; e < AHEAD; e++) (result + at)[e] = value;
      if (at + AHEAD >= stop) {
        at = stop;
        break;
      }
    }
    ROLLED for (; at < stop; at++) result[at] = value;
  }
}

// Reduces `count` segments of each line of an (outer, length, inner) array. A work-item takes `per_item` results.
//
// So that no segment is much work, `totals` holds `levels` shorter lines, end to end. Each has the totals of the
// whole blocks of FAN elements in the one below. A segment takes its ends from one level, and its middle from the next.
typedef struct {
  long first;       // the position along the whole axis at which the source begins
  long last_next;   // what follows the last start
  Walk source, result, totals;
  int starts, starts_step, results, per_item, count, inner, length, levels;
  int makes_level;  // the segments are the blocks
  int source_has_powers;
} Sizes;

typedef struct { global const T *terms; int step; bool has_powers; } Line;

#define PLACE(line, i) ((line).terms + (ptrdiff_t)(i) * (line).step)
#define TERM(line, i) part_of(*PLACE(line, i), PLACE(line, i), (line).has_powers)

#if ASSOCIATIVE
INLINE Part short_total(const Line line, const int start, const int stop) {
  Part total = TERM(line, start);
  int i = start + 1;
#if LANES > 1  // the compiler may not regroup floats by itself
  if (line.step == 1 && stop - start >= LANES) {
    T lanes[LANES];
    UNROLL for (int k = 0; k < LANES; k++) lanes[k] = (line.terms + start)[k];
    for (i = start + LANES; i + LANES <= stop; i += LANES)
      INDEPENDENT for (int k = 0; k < LANES; k++) lanes[k] = combine(lanes[k], (line.terms + i)[k]);
    UNROLL for (int left = LANES / 2; left > 0; left /= 2)
      UNROLL for (int k = 0; k < left; k++) lanes[k] = combine(lanes[k], lanes[k + left]);
    total = lanes[0];
  }
#endif
  for (; i < stop; i++) total = join(total, TERM(line, i));
  return total;
}

#if IS_CPU
// A CPU may have no levels. Totals of equally many blocks are joined first, to keep rounding small.
static Part long_total(const Line line, const int start, const int stop) {
  Part waiting[32];
  int depth = 0;
  for (int block = 0, i = start; i < stop; block++, i += FAN) {
    Part total = short_total(line, i, LESSER(i + FAN, stop));
    for (int bits = block; bits & 1; bits >>= 1) total = join(waiting[--depth], total);
    waiting[depth++] = total;
  }
  Part total = waiting[--depth];
  while (depth) total = join(waiting[--depth], total);
  return total;
}
#else
#define long_total short_total
#endif

INLINE Part segment_total(Line line, Line above, int start, int stop, const Sizes s) {
  if (stop - start <= FAN) return short_total(line, start, stop);
  Part total = TERM(line, start);
  start++;
  for (int level = 0, length = s.length; start < stop; level++) {
    const int first_block = (start + FAN - 1) / FAN, stop_block = stop / FAN;
    if (level == s.levels || first_block >= stop_block) return join(total, long_total(line, start, stop));
    if (start < first_block * FAN) total = join(total, long_total(line, start, first_block * FAN));
    if (stop_block * FAN < stop) total = join(total, long_total(line, stop_block * FAN, stop));
    start = first_block, stop = stop_block, length /= FAN;
    line = above, above.terms = PLACE(above, length);
  }
  return total;
}
#endif

KERNEL void reduce_segments(global const T *source, global const long *starts, global const T *totals, global T *result,
                            const Sizes s) {
  const int first = get_global_id(0) * s.per_item, last = first + LESSER(s.per_item, s.results - first);
  int inner = first % s.inner, segment = first / s.inner % s.count, outer = first / s.inner / s.count;
#define ON(walk) ((walk).offset + outer * (walk).outer + inner * (walk).inner)
#define START(segment) starts[s.starts + (segment) * s.starts_step]
  for (int number = first; number < last; number++) {
    long begin = (long)segment * FAN, end = begin + FAN;
    if (!s.makes_level) {
      const long given = START(segment), next = segment + 1 < s.count ? START(segment + 1) : s.last_next;
      begin = given - s.first, end = GREATER(next, given + 1) - s.first;
    }
    // A segment that began before this source goes on from its result so far.
    if (begin < s.length && end > 0) {
      const int start = GREATER(begin, 0), stop = LESSER(end, s.length);
      const Line line = {source + ON(s.source), s.source.step, s.source_has_powers};
      global T *place = result + ON(s.result) + segment * s.result.step;
#if ASSOCIATIVE
      const Line above = {totals + ON(s.totals), s.totals.step, true};
      const Part total = segment_total(line, above, start, stop, s);
      if (begin < 0) *place = extend(*place, total);
      else store_part(total, place, s.makes_level);
#else
      T running = begin < 0 ? combine(*place, *PLACE(line, start)) : *PLACE(line, start);
      for (int i = start + 1; i < stop; i++) running = combine(running, *PLACE(line, i));
      *place = running;
#endif
    }
    if (++inner < s.inner) continue;
    inner = 0;
    if (++segment == s.count) segment = 0, outer++;
  }
}

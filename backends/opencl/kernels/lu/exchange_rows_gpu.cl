// Exchange rows j and pivots[j] for j in [first, last), in order, in all columns but [skip_from, skip_to).
// One exchange after another would wait for memory each time. So a work-group finds where the rows that
// BATCH exchanges touch end up, and moves them all at once, in EACH neighbouring columns.
typedef struct {
  int offset, stack, row, column, pivots_offset, pivots_stack, pivots_step;
  int columns, groups_per_matrix, first, last, skip_from, skip_to;
} Sizes;

#define BATCH 32
#define LANES (GROUP_SIZE / EACH)

KERNEL void exchange_rows(global T *matrices, global const int *all_pivots, const Sizes s) {
  local int targets[2 * BATCH], sources[2 * BATCH];
  const int id = get_local_id(0), matrix = get_group_id(0) / s.groups_per_matrix;
  const int c = get_group_id(0) % s.groups_per_matrix * EACH + id % EACH;
  const int is_mine = c < s.columns && (c < s.skip_from || c >= s.skip_to);
  global T *column = matrices + (s.offset + matrix * s.stack + (is_mine ? c : 0) * s.column);
  global const int *pivots = all_pivots + (s.pivots_offset + matrix * s.pivots_stack);

  for (int first = s.first; first < s.last; first += BATCH) {
    const int count = LESSER(BATCH, s.last - first);
    for (int k = id; k < count; k += GROUP_SIZE) targets[k] = pivots[(first + k) * s.pivots_step], targets[count + k] = first + k;
    LOCAL_BARRIER;
    for (int k = id; k < 2 * count; k += GROUP_SIZE) {
      int source = targets[k], is_repeat = k < count && source < first + count;
      for (int j = count - 1; j >= 0; j--) {
        is_repeat |= k < count && j < k && targets[j] == targets[k];
        source = source == first + j ? targets[j] : source == targets[j] ? first + j : source;
      }
      sources[k] = is_repeat || source == targets[k] ? -1 : source;
    }
    LOCAL_BARRIER;
    T moved[2 * BATCH / LANES];
    UNROLL for (int e = 0; e < 2 * BATCH / LANES; e++) {
      const int k = e * LANES + id / EACH;
      moved[e] = is_mine && k < 2 * count && sources[k] >= 0 ? column[sources[k] * s.row] : ZERO;
    }
    BARRIER;
    UNROLL for (int e = 0; e < 2 * BATCH / LANES; e++) {
      const int k = e * LANES + id / EACH;
      if (is_mine && k < 2 * count && sources[k] >= 0) column[targets[k] * s.row] = moved[e];
    }
    BARRIER;
  }
}

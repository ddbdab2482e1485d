// Exchange rows j and pivots[j] for j in [first, last), in order, in all columns but [skip_from, skip_to).
// One exchange after another would wait for memory each time. So a work-group finds where the rows that
// BATCH exchanges touch end up, and moves them all at once, in EACH neighbouring columns. It plans several batches side by side.
typedef struct {
  int offset, stack, row, column, pivots_offset, pivots_stack, pivots_step;
  int columns, groups_per_matrix, first, last, skip_from, skip_to;
} Sizes;

#define BATCH 32
#define LANES (GROUP_SIZE / EACH)
#define PLANS GREATER(GROUP_SIZE / (2 * BATCH), 1)
#define EACH_MOVE UNROLL for (int e = 0, k = id / EACH; e < 2 * BATCH / LANES; e++, k += LANES)

KERNEL void exchange_rows(global T *matrices, global const int *all_pivots, const Sizes s) {
  local int targets[PLANS][2 * BATCH], sources[PLANS][2 * BATCH];
  const int id = get_local_id(0), matrix = get_group_id(0) / s.groups_per_matrix;
  const int c = get_group_id(0) % s.groups_per_matrix * EACH + id % EACH;
  const int is_mine = c < s.columns && (c < s.skip_from || c >= s.skip_to);
  global T *column = matrices + (s.offset + matrix * s.stack + (is_mine ? c : 0) * s.column);
  global const int *pivots = all_pivots + (s.pivots_offset + matrix * s.pivots_stack);

  for (int start = s.first; start < s.last; start += PLANS * BATCH) {
    const int plan = id / (2 * BATCH), first = start + plan * BATCH, count = clamp(s.last - first, 0, BATCH);
    local int *target = targets[plan];
    for (int k = id % (2 * BATCH); k < count; k += GROUP_SIZE) target[k] = pivots[(first + k) * s.pivots_step], target[count + k] = first + k;
    LOCAL_BARRIER;
    for (int k = id % (2 * BATCH); k < 2 * BATCH; k += GROUP_SIZE) {
      const int row = k < 2 * count ? target[k] : -1;
      int source = row, is_repeat = k < count && source < first + count;
      _Pragma("unroll 4") for (int j = count - 1; j >= 0; j--) {
        const int other = target[j];
        is_repeat |= k < count && j < k && other == row;
        source = source == first + j ? other : source == other ? first + j : source;
      }
      sources[plan][k] = is_repeat || source == row ? -1 : source;
    }
    LOCAL_BARRIER;
    ROLLED for (int p = 0; p < PLANS && start + p * BATCH < s.last; p++) {
      T moved[2 * BATCH / LANES];
      EACH_MOVE moved[e] = is_mine && sources[p][k] >= 0 ? column[sources[p][k] * s.row] : ZERO;
      BARRIER;
      EACH_MOVE if (is_mine && sources[p][k] >= 0) column[targets[p][k] * s.row] = moved[e];
      BARRIER;
    }
  }
}

// Exchange rows j and pivots[j] for j in [first, last), in order, in all columns but [skip_from, skip_to).
// A work-item takes EACH neighbouring columns.
typedef struct {
  int offset, stack, row, column, pivots_offset, pivots_stack, pivots_step;
  int columns, items_per_matrix, first, last, skip_from, skip_to;
} Sizes;

KERNEL void exchange_rows(global T *matrices, global const int *all_pivots, const Sizes s) {
  const int matrix = get_global_id(0) / s.items_per_matrix, left = get_global_id(0) % s.items_per_matrix * EACH;
  global T *a = matrices + (s.offset + matrix * s.stack);
  global const int *pivots = all_pivots + (s.pivots_offset + matrix * s.pivots_stack);
  const int right = LESSER(left + EACH, s.columns);
  const int stretches[2][2] = {{left, LESSER(right, s.skip_from)}, {GREATER(left, s.skip_to), right}};
  for (int j = s.first; j < s.last; j++) {
    global T *one = a + j * s.row, *other = a + pivots[j * s.pivots_step] * s.row;
    if (one == other) continue;
    UNROLL for (int side = 0; side < 2; side++)
      for (int c = stretches[side][0]; c < stretches[side][1]; c++) {
        const T moved = one[c * s.column];
        one[c * s.column] = other[c * s.column];
        other[c * s.column] = moved;
      }
  }
}

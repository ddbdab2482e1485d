// Sorts rows of up to TILE values in local memory, as many as fit for each work-group, or one run of a longer row.
// A bitonic network on rows padded to a power of two. Ties go by position, which makes it stable.
typedef struct { int offset, rows, length, runs, log_width, keeps_order; } Sizes;

KERNEL void sort_short(global const K *source, global K *values, global int *order, const Sizes s, const Order o) {
  local K keys[TILE];
  local ushort places[TILE];
  const int id = get_local_id(0), group = get_group_id(0), width = 1 << s.log_width;
  const int first_row = group / s.runs * (TILE >> s.log_width), skipped = group % s.runs * TILE, length = s.length - skipped;
  const int slots = LESSER(TILE >> s.log_width, s.rows - first_row) << s.log_width;
  source += s.offset;

  for (int i = id; i < slots; i += GROUP_SIZE) {
    const int row = first_row + (i >> s.log_width), place = i & (width - 1);
    keys[i] = place < length ? key_of(source[row * s.length + skipped + place], o) : LAST_KEY;
    places[i] = place;
  }
  SYNC;

  for (int size = 2; size <= width; size *= 2)
    for (int step = size / 2; step > 0; step /= 2) {
      const int partner = 2 * step == size ? size - 1 : step;
      for (int pair = id; pair < slots / 2; pair += GROUP_SIZE) {
        const int i = pair + (pair & -step), j = i ^ partner;
        const K a = keys[i], b = keys[j];
        const ushort p = places[i], q = places[j];
        const int swaps = (b < a) | ((b == a) & (q < p));
        keys[i] = swaps ? b : a, keys[j] = swaps ? a : b;
        places[i] = swaps ? q : p, places[j] = swaps ? p : q;
      }
      SYNC;
    }

  for (int i = id; i < slots; i += GROUP_SIZE) {
    const int start = (first_row + (i >> s.log_width)) * s.length + skipped, place = i & (width - 1);
    if (place < length) values[start + place] = source[start + places[i]];
    if (place < length && s.keeps_order) order[start + place] = skipped + places[i];
  }
}

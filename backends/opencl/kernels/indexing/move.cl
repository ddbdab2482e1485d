// Copy between `items`, an array over the index space, and the elements of `table` that INDICES arrays point to.
// The table is a window of a larger one, and indices that point outside it are passed over.
//
// Where a scatter's items compete for a place, they first write their numbers to `owners`, and the highest stays.
// A CPU needs none of that: one work-item takes them all in order.
enum { MOVE, RESET, CLAIM, MOVE_IF_OWNER };

typedef struct { int offset, strides[RANK]; } Walk;
typedef struct { long extent, first; int length, table_stride, owners_stride, unused; } Axis;
typedef struct { Axis axes[INDICES]; } Window;
typedef struct { int count, per_item, pass; Walk table, items, owners, number, indices[INDICES]; } Sizes;

#define PARAMETERS global T *restrict table, global T *restrict items, global int *owners, INDEX_PARAMETERS, \
  const Geometry g, const Window w, const Sizes s
#define ARGUMENTS table, items, owners, INDEX_NAMES, g, w, s
#define LANE (RANK - 1)

INLINE int address(const Walk walk, const int *at) {
  int sum = walk.offset;
  UNROLL for (int axis = 0; axis < RANK; axis++) sum += at[axis] * walk.strides[axis];
  return sum;
}

// Find the item's place in the table and among the owners. Returns whether that is in the window.
INLINE bool locate(PARAMETERS, const int *at, int *place, int *slot) {
  global const long *indices[INDICES] = {INDEX_NAMES};
  bool inside = true;
  *place = address(s.table, at);
  *slot = address(s.owners, at);
  UNROLL for (int k = 0; k < INDICES; k++) {
    const long given = indices[k][address(s.indices[k], at)];
    const ulong index = (given < 0 ? given + w.axes[k].extent : given) - w.axes[k].first;
    inside &= index < w.axes[k].length;
    *place += (uint)index * w.axes[k].table_stride;
    *slot += (uint)index * w.axes[k].owners_stride;
  }
  return inside;
}

INLINE void transfer(global T *place, global T *item) {
  if (SCATTERS) *place = *item;
  else *item = *place;
}

#if IS_CPU

KERNEL void move(PARAMETERS) {
  bool whole_rows = true;
  UNROLL for (int k = 0; k < INDICES; k++) whole_rows &= s.indices[k].strides[LANE] == 0;
  const int table_step = s.table.strides[LANE], item_step = s.items.strides[LANE];
  int position = get_global_id(0) * s.per_item;
  const int last = position + LESSER(s.per_item, s.count - position);
  while (position < last) {
    int at[RANK], place, slot;
    unravel(g, position, 0, RANK, NO_AXIS, at);
    const int count = LESSER(last - position, g.shape[LANE] - at[LANE]);
    global T *item = items + address(s.items, at);
    if (!whole_rows) {
      for (int i = 0; i < count; i++, at[LANE]++)
        if (locate(ARGUMENTS, at, &place, &slot)) transfer(table + place, item + i * item_step);
    } else if (locate(ARGUMENTS, at, &place, &slot)) {
      for (int i = 0; i < count; i++) transfer(table + place + i * table_step, item + i * item_step);
    }
    position += count;
  }
}

#else

KERNEL void move(PARAMETERS) {
  const int first = get_group_id(0) * (GROUP_SIZE * EACH) + get_local_id(0);
  int at[EACH][RANK], place[EACH], slot[EACH];
  bool active[EACH];
  UNROLL for (int e = 0; e < EACH; e++) {  // all indices first, so that their loads are under way together
    const int position = first + e * GROUP_SIZE;
    unravel(g, LESSER(position, s.count - 1), 0, RANK, NO_AXIS, at[e]);
    active[e] = locate(ARGUMENTS, at[e], place + e, slot + e) & (position < s.count);
  }
#if SCATTERS
  UNROLL for (int e = 0; e < EACH; e++) {
    if (!active[e]) continue;
    const int number = address(s.number, at[e]);
    if (s.pass == RESET) owners[slot[e]] = 0;
    else if (s.pass == CLAIM) atomic_max(owners + slot[e], number);
    else if (s.pass == MOVE || owners[slot[e]] == number) table[place[e]] = items[address(s.items, at[e])];
  }
#else
  T loaded[EACH];
  UNROLL for (int e = 0; e < EACH; e++)
    if (active[e]) loaded[e] = table[place[e]];
  UNROLL for (int e = 0; e < EACH; e++)
    if (active[e]) items[address(s.items, at[e])] = loaded[e];
#endif
}

#endif

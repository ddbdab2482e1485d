// Leave in `sums` the running sums of the work-items' values.
INLINE void add_up(local int *sums, int value) {
  const int id = get_local_id(0);
  ROLLED for (int distance = 1; distance < GROUP_SIZE; distance *= 2) {
    sums[id] = value;
    LOCAL_BARRIER;
    value += id >= distance ? sums[id - distance] : 0;
    LOCAL_BARRIER;
  }
  sums[id] = value;
  LOCAL_BARRIER;
}

KERNEL void compact(PARAMETERS) {
  local int sums[GROUP_SIZE], staged[GROUP_SIZE * EACH];
  const int id = get_local_id(0), stretch = get_group_id(0);
  const int first = stretch * s.span, last = first + LESSER(s.span, s.length - first);
  mask += s.offset;
  int own = 0;
  if (s.writes) for (int earlier = id; earlier < stretch; earlier += GROUP_SIZE) own += counts[earlier];
  else _Pragma("unroll 8") for (int i = first + id; i < last; i += GROUP_SIZE) own += mask[i * s.stride] != 0;
  add_up(sums, own);
  int written = sums[GROUP_SIZE - 1];
  if (!s.writes && id == 0) counts[stretch] = written;

  for (int start = s.writes ? first : last; start < last; start += GROUP_SIZE * EACH) {
    const int mine = start + id * EACH;
    uint bits = 0;
    UNROLL for (int e = 0; e < EACH; e++) bits |= (mine + e < last && mask[(mine + e) * s.stride]) << e;
    LOCAL_BARRIER;
    add_up(sums, popcount(bits));
    // Positions go through local memory, so that neighbouring work-items write neighbouring ones.
    int place = sums[id] - popcount(bits);
    UNROLL for (int e = 0; e < EACH; e++)
      if (bits >> e & 1) staged[place++] = mine + e;
    LOCAL_BARRIER;
    const int found = sums[GROUP_SIZE - 1];
    T items[EACH];
    UNROLL for (int e = 0; e < EACH; e++)
      if (e * GROUP_SIZE + id < found) items[e] = ITEM(staged[e * GROUP_SIZE + id]);
    UNROLL for (int e = 0; e < EACH; e++)
      if (e * GROUP_SIZE + id < found) out[written + e * GROUP_SIZE + id] = items[e];
    written += found;
  }
}

// A work-group is a rectangle of 2^log_width lines by as many folders as fit, and moves along one chunk.
// At each step a folder scans EACH neighbours, and the folders' totals are scanned in local memory.
// Elements pass through local memory, so that neighbouring work-items touch neighbouring addresses.
#define SPREAD(i) ((i) + ((i) >> 5))  // keeps the folders on different banks

KERNEL void scan(PARAMETERS) {
  local T staged[SPREAD(GROUP_SIZE * EACH)], totals[GROUP_SIZE];
  const int id = get_local_id(0), width = 1 << s.log_width, folders = GROUP_SIZE >> s.log_width;
  const int column = s.lines_first ? id & (width - 1) : id / folders;
  const int folder = s.lines_first ? id >> s.log_width : id & (folders - 1);
  const int next = s.lines_first ? width : 1, base = s.lines_first ? column : column * folders * EACH;
  const int chunk = get_group_id(0) % s.chunks, line = (get_group_id(0) / s.chunks << s.log_width) + column;
  const int first = chunk * s.span, end = first + LESSER(s.span, s.length - first), last = line < s.lines ? end : 0;
  const int from = line_start(s.source, line, s.inner), to = line_start(s.result, line, s.inner);
  const bool carried = !s.totals_only && (chunk > 0 || s.seeded) && line < s.lines;
  const T carry = carried ? carries[line_start(s.carries, line, s.inner) + chunk * s.carries.step] : (T)0;
#define STAGED(position) staged[SPREAD(base + (position) * next)]

  T before = 0;  // the fold of the chunk's earlier steps
  for (int start = first; start < end; start += folders * EACH) {
    UNROLL for (int e = 0; e < EACH; e++) {
      const int position = e * folders + folder;
      STAGED(position) = start + position < last ? source[from + (start + position) * s.source.step] : (T)0;
    }
    LOCAL_BARRIER;
    const int mine = start + folder * EACH, my_last = mine + EACH - 1;
    T own[EACH];
    UNROLL for (int e = 0; e < EACH; e++) {
      own[e] = STAGED(folder * EACH + e);
      if (e > 0 && mine + e < last && JOINED(mine + e - 1, mine + e)) own[e] = combine(own[e - 1], own[e]);
    }
    T total = own[EACH - 1];
    ROLLED for (int distance = 1; distance < folders; distance *= 2) {
      totals[id] = total;
      LOCAL_BARRIER;
      if (folder >= distance && my_last < last && JOINED(my_last - distance * EACH, my_last))
        total = combine(totals[id - distance * next], total);
      LOCAL_BARRIER;
    }
    if (start > first && my_last < last && JOINED(start - 1, my_last)) total = combine(before, total);
    totals[id] = total;
    LOCAL_BARRIER;
    const T earlier = folder > 0 ? totals[id - next] : before;
    before = totals[id + (folders - 1 - folder) * next];
    UNROLL for (int e = 0; e < EACH; e++) {
      if (mine + e >= last) continue;
      if (mine > first && JOINED(mine - 1, mine + e)) own[e] = combine(earlier, own[e]);
      STAGED(folder * EACH + e) = carried && JOINED(first - 1, mine + e) ? combine(carry, own[e]) : own[e];
    }
    LOCAL_BARRIER;
    UNROLL for (int e = 0; e < EACH; e++) {
      const int position = e * folders + folder;
      if (!s.totals_only && start + position < last) result[to + (start + position) * s.result.step] = STAGED(position);
    }
  }
  // Only whole chunks are totalled, and those end with a whole step.
  if (s.totals_only && folder == 0 && line < s.lines) result[to + chunk * s.result.step] = before;
}

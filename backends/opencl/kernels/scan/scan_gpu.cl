// A work-group is a rectangle of 2^log_width lines by as many workers as fit, and moves along one chunk.
// At each step a worker totals EACH neighbours, the totals are scanned in local memory, and it goes through its terms again.
// Elements pass through local memory, so that neighbouring work-items touch neighbouring addresses.
#define SPREAD(i) ((i) + ((i) >> 5))  // keeps the workers on different banks

typedef struct { T start, own_end, end; Part total; bool settles; } Chunk;

// What the scan is where the chunk's terms so far come to `part`.
INLINE T within(const Chunk chunk, const Part part, const bool is_carried) {
  const T value = is_carried ? extend(chunk.start, part) : value_of(part);
#if SETTLES
  if (chunk.settles && (are_equal(part, chunk.total) || overshoots(value, chunk.start, chunk.own_end, chunk.end))) return chunk.end;
#endif
  return value;
}

KERNEL void scan(PARAMETERS) {
  local T staged[SPREAD(GROUP_SIZE * EACH)];
  local Part scanned[GROUP_SIZE];
  const int id = get_local_id(0), width = 1 << s.log_width, workers = GROUP_SIZE >> s.log_width;
  const int column = s.lines_first ? id & (width - 1) : id / workers;
  const int worker = s.lines_first ? id >> s.log_width : id & (workers - 1);
  const int next = s.lines_first ? width : 1, base = s.lines_first ? column : column * workers * EACH;
  const int number = get_group_id(0) % s.chunks, line = (get_group_id(0) / s.chunks << s.log_width) + column;
  const int first = number * s.span, end = first + LESSER(s.span, s.length - first), last = line < s.lines ? end : 0;
  const int from = line_start(s.source, line, s.inner), to = line_start(s.result, line, s.inner);
  const bool carried = !s.totals_only && (number > 0 || s.seeded) && line < s.lines;
  const int carry_at = line_start(s.carries, line, s.inner) + number * s.carries.step;
  Part before = part_of((T)0, 0, false);  // the total of the chunk's earlier steps
  Chunk chunk;
  chunk.start = chunk.own_end = chunk.end = carried ? carries[carry_at] : (T)0;
  chunk.total = before;
  chunk.settles = SETTLES && carried && number + 1 < s.chunks;
  if (chunk.settles) {
    global const T *total = totals + line_start(s.totals, line, s.inner) + number * s.totals.step;
    chunk.total = part_of(*total, total, true);
    chunk.own_end = extend(chunk.start, chunk.total), chunk.end = carries[carry_at + s.carries.step];
  }
#define STAGED(position) staged[SPREAD(base + (position) * next)]

  for (int start = first; start < end; start += workers * EACH) {
    UNROLL for (int e = 0; e < EACH; e++) {
      const int position = e * workers + worker;
      STAGED(position) = start + position < last ? source[from + (start + position) * s.source.step] : (T)0;
    }
    LOCAL_BARRIER;
    const int mine = start + worker * EACH, my_last = mine + EACH - 1;
    const bool is_full = my_last < last;
    Part terms[EACH];
    UNROLL for (int e = 0; e < EACH; e++)
      terms[e] = part_of(STAGED(worker * EACH + e), source + from + (mine + e) * s.source.step, s.source_has_powers && mine + e < last);
    Part total = terms[0];
    UNROLL for (int e = 1; e < EACH; e++) total = is_full && JOINED(mine + e - 1, mine + e) ? join(total, terms[e]) : terms[e];
    // Sklansky's scan: all of a right half take in the same total of the left one, so rounding keeps their order.
    ROLLED for (int distance = 1; distance < workers; distance *= 2) {
      const int back = (worker & (distance - 1)) + 1;
      scanned[id] = total;
      LOCAL_BARRIER;
      if ((worker & distance) && is_full && JOINED(my_last - back * EACH, my_last)) total = join(scanned[id - back * next], total);
      LOCAL_BARRIER;
    }
    if (start > first && is_full && JOINED(start - 1, my_last)) total = join(before, total);
    scanned[id] = total;
    LOCAL_BARRIER;
    Part earlier = before;
    if (worker > 0) earlier = scanned[id - next];
    before = scanned[id + (workers - 1 - worker) * next];
    if (!s.totals_only && mine < last) {
      const T entry = mine > first ? within(chunk, earlier, carried && JOINED(first - 1, mine - 1)) : chunk.start;
      T own[EACH], running = entry;
      UNROLL for (int e = 0; e < EACH; e++) {
        const bool goes_on = (mine + e > first || carried) && mine + e < last && JOINED(mine + e - 1, mine + e);
        own[e] = running = goes_on ? extend(running, terms[e]) : value_of(terms[e]);
      }
#if SETTLES
      const T exit = within(chunk, total, carried);
      bool is_tied = true;
      UNROLL for (int e = EACH - 1; e >= 0; e--) {
        is_tied = is_full && (is_tied || overshoots(own[e], entry, running, exit));
        if (is_tied) own[e] = exit;
        is_tied = is_tied && is_neutral(terms[e]);
      }
#endif
      UNROLL for (int e = 0; e < EACH; e++) STAGED(worker * EACH + e) = own[e];
    }
    LOCAL_BARRIER;
    UNROLL for (int e = 0; e < EACH; e++) {
      const int position = e * workers + worker;
      if (!s.totals_only && start + position < last) result[to + (start + position) * s.result.step] = STAGED(position);
    }
  }
  // Only whole chunks are totalled, and those end with a whole step.
  if (s.totals_only && worker == 0 && line < s.lines) store_part(before, result + to + number * s.result.step, s.result_has_powers);
}

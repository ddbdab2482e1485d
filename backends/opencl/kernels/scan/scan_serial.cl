// A work-item runs along one chunk of up to WIDTH lines. For CPUs, and for operations that are not associative.

#define TERM(k, i) part_of(source[from[k] + (i) * s.source.step], source + from[k] + (i) * s.source.step, s.source_has_powers)
#define RESULT(k, i) result[to[k] + (i) * s.result.step]

// Run STEP(state, k) at each position i of each line k, in the order of memory. It keeps its state in `states[k]`.
#define WALK(STEP, State, states) \
  if (s.lines_first) { \
    for (int i = first; i < last; i++) \
      for (int k = 0; k < width; k++) STEP(states[k], k); \
  } else { \
    for (int k = 0; k < width; k++) { \
      State state = states[k]; \
      for (int i = first; i < last; i++) STEP(state, k); \
      states[k] = state; \
    } \
  }

#define TOTAL(total, k) total = i > first && JOINED(i - 1, i) ? join(total, TERM(k, i)) : TERM(k, i)

// Small terms would be rounded away if each were added to a large carry. A product loses nothing that way.
#if ASSOCIATIVE && !IS_PRODUCT
#define ADVANCE(total, k) TOTAL(total, k), RESULT(k, i) = carried && JOINED(first - 1, i) ? combine(carry[k], total) : total
#else
#define ADVANCE(running, k) \
  RESULT(k, i) = running = (i > first || carried) && JOINED(i - 1, i) ? extend(running, TERM(k, i)) : value_of(TERM(k, i))
#endif

KERNEL void scan(PARAMETERS) {
  const int chunk = get_global_id(0) % s.chunks, first_line = get_global_id(0) / s.chunks << s.log_width;
  const int width = LESSER(1 << s.log_width, s.lines - first_line);
  const int first = chunk * s.span, last = first + LESSER(s.span, s.length - first);
  const bool carried = !s.totals_only && (chunk > 0 || s.seeded);
  int from[WIDTH], to[WIDTH];
  T carry[WIDTH], running[WIDTH];
  Part total[WIDTH];
#define CARRY(k, chunk) carries[line_start(s.carries, first_line + k, s.inner) + (chunk) * s.carries.step]
  for (int k = 0; k < width; k++) {
    from[k] = line_start(s.source, first_line + k, s.inner);
    to[k] = line_start(s.result, first_line + k, s.inner);
    running[k] = carry[k] = carried ? CARRY(k, chunk) : (T)0;
    total[k] = part_of((T)0, 0, false);
  }
  if (s.totals_only) {
    WALK(TOTAL, Part, total)
    for (int k = 0; k < width; k++) store_part(total[k], &RESULT(k, chunk), s.result_has_powers);
    return;
  }
  WALK(ADVANCE, T, running)
#if SETTLES
  for (int k = 0; k < width && chunk + 1 < s.chunks; k++) {
    const T start = carried ? carry[k] : NEUTRAL, own_end = RESULT(k, last - 1), end = CARRY(k, chunk + 1);
    if (own_end == end) continue;
    int i = last - 1;
    do RESULT(k, i) = end;
    while (--i >= first && (is_neutral(TERM(k, i + 1)) || overshoots(RESULT(k, i), start, own_end, end)));
  }
#endif
}

// A work-item runs along one chunk of up to WIDTH lines. For CPUs, and for operations that are not associative.

// Take in the element at position i, and write what the scan is there. `total` holds the fold of the chunk so far.
#define ADVANCE(total, carry, from, to) do { \
    const T term = source[from + i * s.source.step]; \
    if (i > first) total = JOINED(i - 1, i) ? combine(total, term) : term; \
    else total = !ASSOCIATIVE && carried && JOINED(i - 1, i) ? combine(carry, term) : term; \
    if (!s.totals_only) \
      result[to + i * s.result.step] = ASSOCIATIVE && carried && JOINED(first - 1, i) ? combine(carry, total) : total; \
  } while (0)

KERNEL void scan(PARAMETERS) {
  const int chunk = get_global_id(0) % s.chunks, first_line = get_global_id(0) / s.chunks << s.log_width;
  const int width = LESSER(1 << s.log_width, s.lines - first_line);
  const int first = chunk * s.span, last = first + LESSER(s.span, s.length - first);
  const bool carried = !s.totals_only && (chunk > 0 || s.seeded);
  int from[WIDTH], to[WIDTH];
  T carry[WIDTH], total[WIDTH];
  for (int k = 0; k < width; k++) {
    from[k] = line_start(s.source, first_line + k, s.inner);
    to[k] = line_start(s.result, first_line + k, s.inner);
    carry[k] = carried ? carries[line_start(s.carries, first_line + k, s.inner) + chunk * s.carries.step] : (T)0;
  }
  if (s.lines_first) {
    for (int i = first; i < last; i++)
      for (int k = 0; k < width; k++) ADVANCE(total[k], carry[k], from[k], to[k]);
  } else {
    for (int k = 0; k < width; k++) {
      T running = 0;
      for (int i = first; i < last; i++) ADVANCE(running, carry[k], from[k], to[k]);
      total[k] = running;
    }
  }
  if (s.totals_only)
    for (int k = 0; k < width; k++) result[to[k] + chunk * s.result.step] = total[k];
}

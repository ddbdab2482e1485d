// The dots of a Hermitian M, from its upper triangle. Lone work-items, each with a share, take turns at the rows.
KERNEL void triangle_dots(global const T *matrices, global T *works, global T *all_dots, const Sizes s) {
  const int matrix = get_group_id(0) / s.groups, own = get_group_id(0) % s.groups, n = s.n, start = s.head + 1;
  global const T *m = matrices + matrix * n * n;
  global T *work = works + matrix * s.work_stack, *dots = all_dots + matrix * s.dots_stack, *share = SHARE(own);
  global const T *x = work + s.x;
  for (int c = s.head; c < n; c++) share[c] = ZERO;

  const int turns = (n - start + (s.groups - own) * ROWS - 1) / (s.groups * ROWS);
  for (int turn = 0; turn < turns; turn++) {
    const int lap = s.head % 2 ? turns - 1 - turn : turn;  // to and fro, for the cache
    const int first = start + (lap * s.groups + own) * ROWS, end = LESSER(first + ROWS, n);
    for (int i = first; i < end; i++)
      for (int c = first; c < end; c++) share[i] += TIMES(c < i ? CONJUGATE(m[c * n + i]) : m[i * n + c], x[c]);
    if (end == n) continue;
    global const T *rows = m + first * n;
    T x_of_row[ROWS], sums[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) x_of_row[r] = x[first + r], sums[r] = ZERO;
    VECTORISED for (int c = end; c < n; c++) {
      T down = share[c];
      UNROLL for (int r = 0; r < ROWS; r++) {
        const T entry = rows[r * n + c];
        sums[r] += TIMES(entry, x[c]), down += TIMES(CONJUGATE(entry), x_of_row[r]);
      }
      share[c] = down;
    }
    UNROLL for (int r = 0; r < ROWS; r++) share[first + r] += sums[r];
  }

  T form = ZERO;
  VECTORISED for (int c = start; c < n; c++) form += TIMES(CONJUGATE(x[c]), share[c]);
  FORMS[own] = form;
  for (int k = own; k < s.depth + 2; k += s.groups) work[PANEL_DOTS + k] = panel_dot(m, work, s, k);
}

// The dots of any M, ROWS rows for a work-group. The panel's vectors count as further rows.
KERNEL void row_dots(global const T *matrices, global T *works, global T *all_dots, const Sizes s) {
  local T shared[ROWS][GROUP_SIZE];
  const int id = get_local_id(0), matrix = get_group_id(0) / s.groups, n = s.n, last = n + s.depth;
  const int first = s.top + get_group_id(0) % s.groups * ROWS;
  global const T *m = matrices + matrix * n * n;
  global T *work = works + matrix * s.work_stack, *dots = all_dots + matrix * s.dots_stack;
  global const T *x = work + s.x, *rows[ROWS];
  T sums[ROWS];
  UNROLL for (int r = 0; r < ROWS; r++) {
    const int i = first + r;
    rows[r] = i < n ? m + i * n : i < last ? work + s.right + (i - n) * n : work + MIRROR;
    sums[r] = ZERO;
  }
  SEVERAL_AT_ONCE for (int c = s.head + 1 + id; c < n; c += GROUP_SIZE) {
    UNROLL for (int r = 0; r < ROWS; r++) sums[r] += TIMES(rows[r][c], x[c]);
  }
  UNROLL for (int r = 0; r < ROWS; r++) shared[r][id] = sums[r];
#if GROUP_SIZE > 1
  LOCAL_BARRIER;
  for (int k = id; k < ROWS * REDUCE_WIDTH; k += GROUP_SIZE) {
    local T *own = shared[k / REDUCE_WIDTH] + k % REDUCE_WIDTH;
    T sum = ZERO;
    for (int j = 0; j < GROUP_SIZE; j += REDUCE_WIDTH) sum += own[j];
    *own = sum;
  }
  LOCAL_BARRIER;
#endif
  for (int r = id; r < ROWS && first + r <= last; r += GROUP_SIZE) {
    T sum = ZERO;
    for (int j = 0; j < LESSER(GROUP_SIZE, 16); j++) sum += shared[r][j];
    if (first + r < n) dots[first + r] = sum, work[EDGE + first + r] = m[(first + r) * n + s.head];
    else work[PANEL_DOTS + first + r - n] = sum;
  }
}

// One Householder step towards a tridiagonal or bidiagonal matrix, in two kernels. See launch/condense.py.
// The current matrix is M - sum over k < depth of left_k right_k^T, and x is the conjugate of its row `top - 1`.
// The step reflects columns from `head` on, and touches rows from `top` on.
typedef struct { int n, work_stack, left, right, x, next_x, head, top, depth, step, groups; } Sizes;

// Rows of the workspace. `left`, `right` and the two places for x lie after these.
#define MIRROR 0  // conj(x)
#define EDGE n    // M's column `head`
#define DOTS (2 * n)  // with x after `head`: of M's rows, then of each right_k, then of conj(x). Two rows long
#define SHARE(part) ((FIRST_SHARE + (part)) * n)  // SHARES rows, if any, whose sum stands for the dots of M's rows

#if GROUP_SIZE == 1
#define SEVERAL_AT_ONCE VECTORISED
#else
#define SEVERAL_AT_ONCE _Pragma("unroll 4")
#endif

KERNEL void condense_dots(global const T *matrices, global T *works, const Sizes s) {
  local T shared[ROWS][GROUP_SIZE];
  const int id = get_local_id(0), matrix = get_group_id(0) / s.groups, n = s.n, last = n + s.depth;
  const int first = s.top + get_group_id(0) % s.groups * ROWS;
  global const T *m = matrices + matrix * n * n;
  global T *work = works + matrix * s.work_stack;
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
  for (int k = id; k < ROWS * FOLD_WIDTH; k += GROUP_SIZE) {
    local T *own = shared[k / FOLD_WIDTH] + k % FOLD_WIDTH;
    T sum = ZERO;
    for (int j = 0; j < GROUP_SIZE; j += FOLD_WIDTH) sum += own[j];
    *own = sum;
  }
  LOCAL_BARRIER;
#endif
  for (int r = id; r < ROWS && first + r <= last; r += GROUP_SIZE) {
    T sum = ZERO;
    for (int j = 0; j < LESSER(GROUP_SIZE, 16); j++) sum += shared[r][j];
    work[DOTS + first + r] = sum;
    if (first + r < n) work[EDGE + first + r] = m[(first + r) * n + s.head];
  }
}

#if SHARES
// The same for a Hermitian M, from its upper triangle, by lone work-items. Each has every SHARES-th few rows.
KERNEL void condense_triangle_dots(global const T *matrices, global T *works, const Sizes s) {
  const int matrix = get_group_id(0) / SHARES, part = get_group_id(0) % SHARES, n = s.n, start = s.head + 1;
  global const T *m = matrices + matrix * n * n;
  global T *work = works + matrix * s.work_stack, *share = work + SHARE(part);
  global const T *x = work + s.x;
  for (int c = start; c < n; c++) share[c] = ZERO;

  const int turns = (n - start + (SHARES - part) * ROWS - 1) / (SHARES * ROWS);
  for (int turn = 0; turn < turns; turn++) {
    const int first = start + ((s.head % 2 ? turns - 1 - turn : turn) * SHARES + part) * ROWS;  // to and fro, for the cache
    const int end = LESSER(first + ROWS, n);
    for (int i = first; i < end; i++)
      for (int c = first; c < end; c++) share[i] += TIMES(c < i ? CONJUGATE(m[c * n + i]) : m[i * n + c], x[c]);
    if (end == n) continue;
    global const T *rows = m + first * n;
    T own_x[ROWS], sums[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) own_x[r] = x[first + r], sums[r] = ZERO;
    VECTORISED for (int c = end; c < n; c++) {
      T across = share[c];
      UNROLL for (int r = 0; r < ROWS; r++) {
        const T entry = rows[r * n + c];
        sums[r] += TIMES(entry, x[c]), across += TIMES(CONJUGATE(entry), own_x[r]);
      }
      share[c] = across;
    }
    UNROLL for (int r = 0; r < ROWS; r++) share[first + r] += sums[r];
  }

  for (int k = part - 1; k <= s.depth; k += SHARES) {  // first M's row `head`
    global const T *row = k < 0 ? m + s.head * n : k < s.depth ? work + s.right + k * n : work + MIRROR;
    T sum = ZERO;
    VECTORISED for (int c = start; c < n; c++) sum += TIMES(row[c], x[c]);
    if (k >= 0) work[DOTS + n + k] = sum;
    if (part == 0 && k < 0) share[s.head] = sum;
  }
  if (part > 0) share[s.head] = ZERO;
  if (part == SHARES - 1)
    for (int c = s.head; c < n; c++) work[EDGE + c] = CONJUGATE(m[s.head * n + c]);
}
#endif

INLINE T dot_of_row(global const T *work, const int n, const int i) {
  T sum = work[(SHARES ? SHARE(0) : DOTS) + i];
  UNROLL for (int part = 1; part < SHARES; part++) sum += work[SHARE(part) + i];
  return sum;
}

// Each work-group finds the few scalars for itself, which spares a launch. A work-item then has up to EACH rows.
KERNEL void condense_update(global T *matrices, global T *works, global R *all_bands, global T *taus, const Sizes s) {
  local T shared[GROUP_SIZE], at_head[DEPTH], along_v[DEPTH];  // right_k[head], and right_k^T v
  const int id = get_local_id(0), matrix = get_group_id(0) / s.groups, n = s.n, head = s.head;
  global T *work = works + matrix * s.work_stack, *left = work + s.left, *right = work + s.right;
  global const T *x = work + s.x, *dots = work + DOTS, *edge = work + EDGE;
  global R *bands = all_bands + matrix * 2 * n;

  const Reflector h = reflector(x[head], REAL_PART(dots[n + s.depth]));
  const T tau = h.tau, scale = h.scale;
#define V(i) ((i) == head ? ONE : TIMES(x[i], scale))
#define M_TIMES_V(i) (edge[i] + TIMES(dot_of_row(work, n, i), scale))

  for (int k = id; k < s.depth; k += GROUP_SIZE) {
    at_head[k] = right[k * n + head];
    along_v[k] = at_head[k] + TIMES(dots[n + k], scale);
  }
  SYNC;

#if IS_HERMITIAN
  // Here left_k is the conjugate of right_(k^1).
  T form = ZERO, at_top = ZERO;  // v^H A v, and (A v)[head]
  SEVERAL_AT_ONCE for (int i = head + id; i < n; i += GROUP_SIZE) form += TIMES(CONJUGATE(V(i)), M_TIMES_V(i));
  for (int k = id; k < s.depth; k += GROUP_SIZE) form -= TIMES(CONJUGATE(along_v[k ^ 1]), along_v[k]);
  FOLD(form, +=, shared)
  SEVERAL_AT_ONCE for (int k = 0; k < s.depth; k++) at_top += TIMES(CONJUGATE(at_head[k ^ 1]), along_v[k]);
  const R shift = SQUARED(tau) * REAL_PART(form) / 2;
  const T w_at_head = TIMES(tau, M_TIMES_V(head) - at_top) - FROM_REAL(shift);
#endif

  const int first = head + (get_group_id(0) % s.groups * GROUP_SIZE + id) * EACH, count = LESSER(EACH, n - first);
  const int skipped = first < s.top;
  T product[EACH], column[EACH];  // the earlier steps' share of A v, and of A's column `head`
  UNROLL for (int e = 0; e < EACH; e++) product[e] = column[e] = ZERO;
  if (count > skipped) {
#if GROUP_SIZE > 1
    _Pragma("unroll 16")
#endif
    for (int k = 0; k < s.depth; k++)
      for (int e = EACH == 1 ? 0 : skipped; e < (EACH == 1 ? 1 : count); e++) {
        const T entry = left[k * n + first + e];
        product[e] += TIMES(entry, along_v[k]), column[e] += TIMES(entry, at_head[k]);
      }
  }
  for (int e = 0; e < EACH && e < count; e++) {
    const int i = first + e, place = s.depth * n + i;
    const T v = V(i);
    right[place] = CONJUGATE(v);
    if (s.top > 0) matrices[matrix * n * n + (IS_HERMITIAN ? i * n + s.top - 1 : (s.top - 1) * n + i)] = v;
    if (i == head) bands[s.step] = h.beta, taus[matrix * 2 * n + s.step] = tau;
    if (i < s.top) continue;
    T w = TIMES(tau, M_TIMES_V(i) - product[e]);
#if IS_HERMITIAN
    w -= v * shift;
    left[place + n] = v, right[place + n] = CONJUGATE(w);
    const T next = edge[i] - column[e] - w - TIMES(v, CONJUGATE(w_at_head));
    if (i == head) bands[s.step + 1] = REAL_PART(next);
#else
    const T next = CONJUGATE(edge[i] - column[e] - w);
#endif
    left[place] = w;
    work[s.next_x + i] = next, work[MIRROR + i] = CONJUGATE(next);
  }
}

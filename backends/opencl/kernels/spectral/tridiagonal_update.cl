// From the dots, the step's reflector, its vectors for the panel, and the next x.
// Each work-group finds the few scalars for itself, which spares a launch. A work-item then has up to EACH rows.
#define EACH_TOUCHED for (int e = EACH == 1 ? 0 : skipped; e < (EACH == 1 ? 1 : count); e++)
// A loop over k whose loads go out in batches. The last batch is filled up with repeats, which are not `is_real`.
#define BATCH (EACH == 1 ? 16 : 1)
#define IN_BATCHES(length)                                                 \
  for (int start = 0; start < length && count > skipped; start += BATCH)   \
    UNROLL for (int b = 0, k = start, is_real = true; b < BATCH; b++, is_real = k + 1 < length, k += is_real)

KERNEL void tridiagonal_update(global T *matrices, global T *works, global const T *all_dots, global R *all_bands,
                            global T *taus, const Sizes s) {
  local T shared[GROUP_SIZE], at_head[DEPTH], along_v[DEPTH];  // right_k[head], and right_k^T v
  const int id = get_local_id(0), matrix = get_group_id(0) / s.groups, n = s.n, head = s.head;
  global T *work = works + matrix * s.work_stack, *left = work + s.left, *right = work + s.right;
  global const T *x = work + s.x, *edge = work + EDGE, *panel_dots = work + PANEL_DOTS;
  global const T *dots = all_dots + matrix * s.dots_stack;
  global R *bands = all_bands + matrix * 2 * n;

  const int first = head + (get_group_id(0) % s.groups * GROUP_SIZE + id) * EACH, count = LESSER(EACH, n - first);
  const int skipped = first < s.top;
  T dot[EACH];
  UNROLL for (int e = 0; e < EACH; e++) dot[e] = ZERO;
  IN_BATCHES(s.shares) EACH_TOUCHED dot[e] += SHARE(k)[first + e] * (R)is_real;

  const Reflector h = reflector(x[head], REAL_PART(panel_dots[s.depth]));
  const T tau = h.tau, scale = h.scale;

  for (int k = id; k < s.depth; k += GROUP_SIZE) {
    at_head[k] = right[k * n + head];
    along_v[k] = at_head[k] + TIMES(panel_dots[k], scale);
  }
  SYNC;

#if IS_HERMITIAN
  // Here left_k is the conjugate of right_(k^1).
  T form = ZERO, at_top = ZERO;  // v^H A v, and the earlier steps' share of (A v)[head]
  SEVERAL_AT_ONCE for (int k = id; k < s.forms; k += GROUP_SIZE) form += FORMS[k];
  form *= SQUARED(scale);
  const T along_head = TIMES(panel_dots[s.depth + 1], scale);
  if (id == 0) form += edge[head] + 2 * along_head;
  for (int k = id; k < s.depth; k += GROUP_SIZE) form -= TIMES(CONJUGATE(along_v[k ^ 1]), along_v[k]);
  REDUCE(form, +=, shared)
  SEVERAL_AT_ONCE for (int k = 0; k < s.depth; k++) at_top += TIMES(CONJUGATE(at_head[k ^ 1]), along_v[k]);
  const R shift = SQUARED(tau) * REAL_PART(form) / 2;
  const T w_at_head = TIMES(tau, edge[head] + along_head - at_top) - FROM_REAL(shift);
#endif

  T product[EACH], column[EACH];  // the earlier steps' share of A v, and of A's column `head`
  UNROLL for (int e = 0; e < EACH; e++) product[e] = column[e] = ZERO;
  IN_BATCHES(s.depth) {
    const T along = is_real ? along_v[k] : ZERO, at = is_real ? at_head[k] : ZERO;
    EACH_TOUCHED product[e] += TIMES(left[k * n + first + e], along), column[e] += TIMES(left[k * n + first + e], at);
  }
  for (int e = 0; e < EACH && e < count; e++) {
    const int i = first + e, place = s.depth * n + i;
    const T v = i == head ? ONE : TIMES(x[i], scale);
    right[place] = CONJUGATE(v);
    if (s.top > 0) matrices[matrix * n * n + (IS_HERMITIAN ? i * n + s.top - 1 : (s.top - 1) * n + i)] = v;
    if (i == head) bands[s.step] = h.beta, taus[matrix * 2 * n + s.step] = tau;
    if (i < s.top) continue;
    T w = TIMES(tau, edge[i] + TIMES(dot[e], scale) - product[e]);
#if IS_HERMITIAN
    w = i == head ? w_at_head : w - v * shift;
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

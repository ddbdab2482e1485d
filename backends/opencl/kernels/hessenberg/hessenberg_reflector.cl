// Bring a column of A up to date with the panel, and find its reflector: new columns of V and W.
// One work-group does it, since each stage needs sums over all of the last.
#define EACH_ROW(first) for (int i = (first) + get_local_id(0); i < s.n; i += GROUP_SIZE)

// x -= the panel's `vectors` times their weights.
INLINE void subtract(global T *x, global const T *vectors, local const T *weights, const Sizes s) {
#if GROUP_SIZE == 1
  for (int k = 0; k < s.depth; k++) INDEPENDENT EACH_ROW(s.top) x[i] -= TIMES(vectors[k * s.n + i], weights[k]);
#else
  EACH_ROW(s.top) {
    T sum = x[i];
    SEVERAL_AT_ONCE for (int k = 0; k < s.depth; k++) sum -= TIMES(vectors[k * s.n + i], weights[k]);
    x[i] = sum;
  }
#endif
  SYNC;
}

// weights = the adjoint of the panel's `vectors` times x.
INLINE void weigh(global const T *x, global const T *vectors, local T *weights, local T *shared, const Sizes s) {
  for (int first = 0; first < s.depth; first += TEAMS) {
    const int k = first + TEAM;
    T sum = ZERO;
    if (k < s.depth) {
      SEVERAL_AT_ONCE for (int i = s.top + LANE; i < s.n; i += LANES) sum += TIMES(CONJUGATE(vectors[k * s.n + i]), x[i]);
    }
    sum = team_sum(sum, shared);
    if (LANE == 0 && k < s.depth) weights[k] = sum;
  }
  SYNC;
}

KERNEL void hessenberg_reflector(global const T *matrices, global T *works, global T *taus, const Sizes s) {
  local T shared[GROUP_SIZE], weights[DEPTH];
  const int matrix = get_group_id(0), head = s.top + s.depth, j = head - 1;
  global T *column = FINISHED + s.depth * s.n, *v = V + s.depth * s.n, *w = W + s.depth * s.n;

  // Column j of (I - V W^H) (A - Y V^H).
  EACH_ROW(s.top) column[i] = matrices[(matrix * s.n + i) * s.n + j];
  for (int k = get_local_id(0); k < s.depth; k += GROUP_SIZE) weights[k] = CONJUGATE(V[k * s.n + j]);
  SYNC;
  subtract(column, Y, weights, s);
  weigh(column, W, weights, shared, s);
  subtract(column, V, weights, s);

  T tail = ZERO;
  EACH_ROW(head + 1) tail += FROM_REAL(SQUARED(column[i]));
  REDUCE(tail, +=, shared)
  const Reflector h = reflector(column[head], REAL_PART(tail));
  SYNC;
  if (get_local_id(0) == 0) taus[matrix * (s.n - 1) + j] = h.tau;
  EACH_ROW(s.top) {
    v[i] = i < head ? ZERO : i == head ? ONE : TIMES(column[i], h.scale);
    w[i] = TIMES(h.tau, v[i]);
    if (i >= head) column[i] = i == head ? FROM_REAL(h.beta) : v[i];
  }
  SYNC;

  // w = (I - W V^H) tau v.
  weigh(w, V, weights, shared, s);
  subtract(w, W, weights, s);
}

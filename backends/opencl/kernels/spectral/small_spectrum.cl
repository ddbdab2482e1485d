// A = U diag(values) V^H for small matrices, each by a team of work-items. If IS_HERMITIAN, U is V.
// Reflections leave a real diagonal d with e beside it, and sweeps of shifted QR then wear e away.
// One work-item plans each sweep, and the team rotates the vectors, which are kept as rows.
typedef struct { int offset, stack, row, column, matrices, n, vectors; } Sizes;

#define SWEEPS_FOR_EACH_VALUE 30
#if TEAM == 1
#define SHARED
#define MEET
#else
#define SHARED local
#define MEET BARRIER
#endif
#if IS_PRIVATE
#define WORK private
#else
#define WORK global
#endif
#define MINE(i, from) for (int i = from + id; i < n; i += TEAM)

typedef struct { R c, s; } Rotation;

// The reflector for the conjugate of `line` from `head` on, whose vector goes to v.
INLINE Reflector reflector_of_line(WORK const T *line, const int step, SHARED T *v, const int head, const int n,
                                   const int id) {
  R tail = 0;
  for (int c = head + 1; c < n; c++) tail += SQUARED(line[c * step]);
  const Reflector h = reflector(CONJUGATE(line[head * step]), tail);
  MINE(c, head) v[c] = c == head ? ONE : TIMES(CONJUGATE(line[c * step]), h.scale);
  return h;
}

// The line times I - tau v v^H, or times the conjugate of that.
INLINE void reflect(WORK T *line, const int step, SHARED const T *v, const T tau, const bool conjugates, const int head,
                    const int n) {
  T sum = ZERO;
  VECTORISED for (int c = head; c < n; c++) sum += TIMES(line[c * step], conjugates ? CONJUGATE(v[c]) : v[c]);
  sum = TIMES(sum, conjugates ? CONJUGATE(tau) : tau);
  VECTORISED for (int c = head; c < n; c++) line[c * step] -= TIMES(sum, conjugates ? v[c] : CONJUGATE(v[c]));
}

// Find the rotation that takes (f, g) to (r, 0), and return r.
INLINE R rotation(R f, R g, Rotation *turn) {
  const R scale = f * f + g * g < TINY / EPSILON ? 1 / sqrt(TINY) / EPSILON / EPSILON : 1;
  f *= scale, g *= scale;
  const R r = sqrt(f * f + g * g);
  turn->c = r > 0 ? f / r : 1, turn->s = r > 0 ? g / r : 0;
  return scale == 1 ? r : r / scale;
}

INLINE void tridiagonal_sweep(SHARED R *d, SHARED R *e, SHARED Rotation *turns, const int low, const int high) {
  const R gap = (d[high - 1] - d[high]) / 2, square = e[high - 1] * e[high - 1];
  const R shift = d[high] - square / (gap + copysign(sqrt(gap * gap + square), gap));  // Wilkinson's
  R f = d[low] - shift, g = e[low];
  for (int k = low; k < high; k++) {
    Rotation turn;
    const R r = rotation(f, g, &turn), t = (d[k + 1] - d[k]) * turn.s + 2 * turn.c * e[k];
    if (k > low) e[k - 1] = r;
    d[k] += turn.s * t, d[k + 1] -= turn.s * t;
    f = e[k] = turn.c * t - e[k];
    if (k + 1 < high) g = turn.s * e[k + 1], e[k + 1] *= turn.c;
    turns[k] = turn;
  }
}

INLINE void bidiagonal_sweep(SHARED R *d, SHARED R *e, SHARED Rotation *lefts, SHARED Rotation *rights, const int low,
                             const int high) {
  R least = fabs(d[high]), most = least;
  for (int k = low; k < high; k++) least = LESSER(least, fabs(d[k])), most = GREATER(most, fabs(d[k]) + fabs(e[k]));
  Rotation left = {1, 0}, right = {1, 0};
  if (least <= EPSILON * most) {  // Demmel and Kahan's sweep with no shift, which passes zeros on the diagonal
    for (int k = low; k < high; k++) {
      const R r = rotation(d[k] * right.c, e[k], &right);
      if (k > low) e[k - 1] = left.s * r;
      d[k] = rotation(left.c * r, d[k + 1] * right.s, &left);
      lefts[k] = left, rights[k] = right;
    }
    const R last = d[high] * right.c;
    d[high] = last * left.c, e[high - 1] = last * left.s;
    return;
  }
  // The shift is the smaller singular value of the last two rows and columns.
  const R p = fabs(d[high - 1]), q = fabs(d[high]), square = e[high - 1] * e[high - 1];
  const R shift = 2 * p * (q / (sqrt((p + q) * (p + q) + square) + sqrt((p - q) * (p - q) + square)));
  R f = (fabs(d[low]) - shift) * (copysign((R)1, d[low]) + shift / d[low]), g = e[low];
  for (int k = low; k < high; k++) {
    const R r = rotation(f, g, &right);
    if (k > low) e[k - 1] = r;
    const R beside = right.c * e[k] - right.s * d[k], next = right.c * d[k + 1];
    d[k] = rotation(right.c * d[k] + right.s * e[k], right.s * d[k + 1], &left);
    f = left.c * beside + left.s * next, d[k + 1] = left.c * next - left.s * beside;
    if (k + 1 < high) g = left.s * e[k + 1], e[k + 1] *= left.c;
    lefts[k] = left, rights[k] = right;
  }
  e[high - 1] = f;
}

INLINE bool splits(SHARED const R *d, SHARED R *e, const int k) {
  if (fabs(e[k]) <= GREATER(fabs(d[k]) + fabs(d[k + 1]), EPSILON) * (EPSILON / 2)) e[k] = 0;
  return e[k] == 0;
}

INLINE void rotate_rows(WORK T *rows, SHARED const Rotation *turns, const int low, const int high, const int n,
                        const int id) {
  for (int k = low; k < high; k++) {
    const Rotation turn = turns[k];
    VECTORISED MINE(i, 0) {
      const T x = rows[k * n + i], y = rows[(k + 1) * n + i];
      rows[k * n + i] = x * turn.c + y * turn.s, rows[(k + 1) * n + i] = y * turn.c - x * turn.s;
    }
  }
}

KERNEL void small_spectrum(global const T *matrices, global R *values, global T *all_u, global T *all_v,
                           global T *copies, const Sizes s) {
  SHARED T mirror[LARGEST];
  SHARED R d[LARGEST], e[LARGEST];
  SHARED Rotation lefts[LARGEST], rights[LARGEST];
  SHARED int low, high;  // the part that is being swept
  const int matrix = get_global_id(0) / TEAM, id = get_global_id(0) % TEAM, n = s.n, size = n * n;
#if TEAM == 1
  if (matrix >= s.matrices) return;
#endif
#if IS_PRIVATE
  T a[(IS_HERMITIAN ? 2 : 3) * LARGEST * LARGEST];
#else
  global T *a = copies + matrix * size * (1 + s.vectors);
#endif
  WORK T *v = a + size, *u = v + size;

  for (int i = 0; i < n; i++)
    MINE(j, 0) {
      a[i * n + j] = matrices[s.offset + matrix * s.stack + i * s.row + j * s.column];
      if (s.vectors) v[i * n + j] = i == j ? ONE : ZERO;
      if (s.vectors && !IS_HERMITIAN) u[i * n + j] = i == j ? ONE : ZERO;
    }
  if (id == 0) high = n - 1;
  MEET;

  for (int j = 0; j < n; j++) {
#if IS_HERMITIAN
    if (id == 0) d[j] = REAL_PART(a[j * n + j]);
#else
    const Reflector g = reflector_of_line(a + j, n, mirror, j, n, id);
    if (id == 0) d[j] = g.beta;
    MEET;
    MINE(i, j + 1) reflect(a + i, n, mirror, g.tau, false, j, n);
    if (s.vectors) MINE(i, 0) reflect(u + i, n, mirror, g.tau, true, j, n);
    MEET;
#endif
    if (j + 1 == n) break;
    const Reflector h = reflector_of_line(a + j * n, 1, mirror, j + 1, n, id);
    if (id == 0) e[j] = h.beta;
    MEET;
    MINE(i, j + 1) reflect(a + i * n, 1, mirror, h.tau, false, j + 1, n);
    if (s.vectors) MINE(i, 0) reflect(v + i, n, mirror, h.tau, false, j + 1, n);
    MEET;
#if IS_HERMITIAN
    MINE(i, j + 1) reflect(a + i, n, mirror, h.tau, true, j + 1, n);
    MEET;
#endif
  }

  bool is_done = false;
  for (int sweep = 0; !is_done && sweep < SWEEPS_FOR_EACH_VALUE * n; sweep++) {
    if (id == 0) {
      int last = high;
      while (last > 0 && splits(d, e, last - 1)) last--;
      int first = GREATER(last - 1, 0);
      while (first > 0 && !splits(d, e, first - 1)) first--;
      if (last > 0 && IS_HERMITIAN) tridiagonal_sweep(d, e, rights, first, last);
      if (last > 0 && !IS_HERMITIAN) bidiagonal_sweep(d, e, lefts, rights, first, last);
      low = first, high = last;
    }
    MEET;
    is_done = high == 0;
    if (s.vectors) rotate_rows(v, rights, low, high, n, id);
    if (s.vectors && !IS_HERMITIAN) rotate_rows(u, lefts, low, high, n, id);
    MEET;
  }

#define ORDER(j) (IS_HERMITIAN ? d[j] : -fabs(d[j]))
  MINE(j, 0) {
    int place = 0;
    for (int k = 0; k < n; k++) place += ORDER(k) < ORDER(j) || (ORDER(k) == ORDER(j) && k < j);
    values[matrix * n + (is_done ? place : j)] = !is_done ? NAN : IS_HERMITIAN ? d[j] : fabs(d[j]);
    for (int i = 0; s.vectors && i < n; i++) {
      const bool flips = !IS_HERMITIAN && d[j] < 0;
      all_v[matrix * size + i * n + place] = flips ? -v[j * n + i] : v[j * n + i];
      if (!IS_HERMITIAN) all_u[matrix * size + i * n + place] = u[j * n + i];
    }
  }
}

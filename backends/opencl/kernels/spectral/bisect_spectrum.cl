// Eigenvalues by bisection: the negative pivots of T - x count the eigenvalues below x.
// `bands` has e_(i-1), d_i in turn. A bidiagonal's singular values are the upper eigenvalues of the
// tridiagonal that has all these numbers beside a diagonal of zeros.
// A team of work-items has EACH values. Each member tries one x, and together they gain STEP_BITS bits in a step.
typedef struct { int matrices, n, teams, is_hermitian; } Sizes;

#define BOUND ((R)0x1p40f)
#define SECTIONS (1 << STEP_BITS)
#define TEAM (STEP_BITS == 1 ? 1 : SECTIONS)

// Where a section starts. An interval's length may be beyond KEY, so it is taken in two parts.
INLINE KEY cut(const KEY low, const KEY high, const int section) {
  const KEY width = (high >> STEP_BITS) - (low >> STEP_BITS), rest = (high & (SECTIONS - 1)) - (low & (SECTIONS - 1));
  const KEY from_middle = width * (section - SECTIONS / 2) + (rest * section >> STEP_BITS);
  return low + width * (SECTIONS / 2) + from_middle;
}

KERNEL void bisect_spectrum(global const R *all_bands, global R *values, const Sizes s) {
  local int is_below[GROUP_SIZE];
  const int team = get_global_id(0) / TEAM, member = get_global_id(0) % TEAM, n = s.n;
  const int matrix = team / s.teams, first = team % s.teams * EACH;
  global const R *bands = all_bands + LESSER(matrix, s.matrices - 1) * 2 * n;
  KEY low[EACH], high[EACH];
  for (int e = 0; e < EACH; e++) low[e] = s.is_hermitian ? KEY_OF(-BOUND) : 0, high[e] = KEY_OF(BOUND);

  for (int bits = 0; bits < BITS; bits += STEP_BITS) {
    R x[EACH], pivot[EACH];
    KEY below[EACH];
    for (int e = 0; e < EACH; e++) {
      const KEY key = cut(low[e], high[e], GREATER(member, 1));
      x[e] = NUMBER_OF(key), pivot[e] = 1, below[e] = 0;
    }
    for (int i = 0; i < 2 * n; i += 1 + s.is_hermitian) {
      const R beside = bands[i], diagonal = s.is_hermitian ? bands[i + 1] : 0;
      VECTORISED for (int e = 0; e < EACH; e++) {
        const R next = (diagonal - x[e]) - beside * (beside / pivot[e]);
        pivot[e] = fabs(next) < TINY ? TINY : next;
        below[e] += pivot[e] < 0;
      }
    }
    for (int e = 0; e < EACH; e++) {
      int section = below[e] <= (s.is_hermitian ? first + e : 2 * n - 1 - first - e);
#if TEAM > 1
      is_below[get_local_id(0)] = section;
      LOCAL_BARRIER;
      for (section = 0; section + 1 < TEAM && is_below[get_local_id(0) - member + section + 1];) section++;
      LOCAL_BARRIER;
#endif
      const KEY start = cut(low[e], high[e], section);
      high[e] = cut(low[e], high[e], section + 1), low[e] = start;
    }
  }
  for (int e = 0; e < EACH && first + e < n && matrix < s.matrices && member == 0; e++) {
    const R value = NUMBER_OF(low[e]);
    values[matrix * n + first + e] = fabs(value) < 4 * TINY ? 0 : value;
  }
}

// Gaussian elimination with partial pivoting. A window of rows moves down the band, one column a step, and takes
// in STEP new rows every STEP steps. The CARRIED rows that are left at the end go to `rest`.
#define ROWS (CARRIED + STEP)
#define RIGHT KEPT  // where a row of the window has its right-hand side
#define MOST_GROWTH 64

typedef struct {
  Axes a, b, rest_a, rest_b;  // by (system, row, entry or column)
  int rows, left, right;      // the matrix has these rows and columns, and all else counts as zero
  int least_exponent;         // of a pivot that is not in doubt
} Sizes;

#if BITS == 64
typedef ulong Bits;
#else
typedef uint Bits;
#endif

// The power of two that brings a row's largest entry between one and two.
INLINE R row_scale(const T *entries) {
  union { R value; Bits bits; } largest = {0}, exponent_mask = {INFINITY};
  EACH(e, 0, ENTRIES) largest.value = GREATER(largest.value, MAGNITUDE(entries[e]));
  largest.bits &= exponent_mask.bits;
  return 1 / largest.value;
}

KERNEL void band_eliminate(global const T *restrict a, global const T *restrict b, global const T *restrict before_a,
                           global const T *restrict before_b, global T *restrict rest_a, global T *restrict rest_b,
                           global T *restrict upper, global T *restrict right, global int *status,
                           const Sweep sweep, const Sizes s) {
  const Task t = find_task(sweep);
  if (t.system >= sweep.systems) return;
  const R least = IS_IN_ORDER ? 0 : ldexp((R)1, s.least_exponent);
  int fails = 0;

  T window[ROWS][KEPT + 1];
  EACH(r, 0, ROWS) EACH(e, 0, KEPT + 1) window[r][e] = ZERO;
  if (!SPIKE && !sweep.idle) {  // go on from an earlier launch
    EACH(r, 0, CARRIED) {
      EACH(e, 0, WIDTH) window[r][e] = before_a[AT(s.rest_a, t.system, r, e)];
      window[r][RIGHT] = before_b[AT(s.rest_b, t.system, r, t.column)];
    }
  }

  for (int step = 0; step < t.length; step++) {
    const int at = t.start + step, is_idle = step < sweep.idle;
    if (step % STEP == 0) {
      EACH(r, 0, STEP) {
        T *row = window[CARRIED + r];
        EACH(e, 0, ENTRIES) {
          const int is_inside = at < s.rows && at + e >= s.left && at + e < s.right;
          row[SPIKE + e] = is_inside ? a[AT(s.a, t.system, at + r, e)] : ZERO;
        }
        row[RIGHT] = at < s.rows ? b[AT(s.b, t.system, at + r, t.column)] : ZERO;
        if (SCALES_ROWS) {
          const R scale = row_scale(row + SPIKE);
          EACH(e, SPIKE, KEPT + 1) row[e] *= scale;
        }
      }
    }

    int best = 0;
    R largest = MAGNITUDE(window[0][SPIKE]);
    EACH(r, 1, ROWS) {
      const R size = MAGNITUDE(window[r][SPIKE]);
      if (!is_idle && size > largest) best = r, largest = size;
    }
    T pivot[KEPT + 1];
    EACH(e, 0, KEPT + 1) pivot[e] = window[0][e];
    EACH(r, 1, ROWS) {
      if (r == best) EACH(e, 0, KEPT + 1) {
        const T top = pivot[e];
        pivot[e] = window[r][e], window[r][e] = top;
      }
    }

    if (!is_idle) {
      fails |= IS_IN_ORDER ? largest == 0 : !(largest > least);
      if (!IS_IN_ORDER) EACH(e, 0, KEPT) fails |= !(MAGNITUDE(pivot[e]) < MOST_GROWTH);
      if (t.column == 0) EACH(e, 0, KEPT) upper[AT(sweep.upper, t.number, step, e)] = pivot[e];
      right[AT(sweep.right, t.number, step, t.column)] = pivot[RIGHT];
    }

    // The rows move up and their entries left. In an idle step the top row is empty, and its column joins the spike.
    EACH(r, 1, ROWS) {
      const T *row = window[r], factor = is_idle ? ZERO : OVER(row[SPIKE], pivot[SPIKE]);
      EACH(e, 0, SPIKE) window[r - 1][e] = is_idle ? row[e + 1] : row[e] - TIMES(factor, pivot[e]);
      EACH(e, SPIKE + 1, KEPT) window[r - 1][e - 1] = row[e] - TIMES(factor, pivot[e]);
      window[r - 1][KEPT - 1] = ZERO;
      window[r - 1][RIGHT] = row[RIGHT] - TIMES(factor, pivot[RIGHT]);
    }
    EACH(e, 0, KEPT + 1) window[ROWS - 1][e] = ZERO;
  }

  EACH(r, 0, CARRIED) {
    const int row = t.chunk * CARRIED + r;
    if (t.column == 0) EACH(e, 0, SPIKE + WIDTH) rest_a[AT(s.rest_a, t.system, row, e)] = window[r][e];
    rest_b[AT(s.rest_b, t.system, row, t.column)] = window[r][RIGHT];
  }
  if (fails) atomic_or(status, FAILED);
}

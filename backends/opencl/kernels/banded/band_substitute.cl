// Back substitution with the rows that `band_eliminate` kept, given the unknowns at both ends of each chunk.
typedef struct {
  Axes x, ends;     // by (system, column of the matrix, right-hand side). Chunk c has the ends from c * WIDTH on
  int left, right;  // of `ends`. Those outside are zero
} Sizes;

#define END(k) ((k) >= s.left && (k) < s.right ? ends[AT(s.ends, t.system, k, t.column)] : ZERO)
#define X(step) x[AT(s.x, t.system, t.start + (step), t.column)]

KERNEL void band_substitute(global const T *restrict upper, global const T *restrict right, global const T *ends,
                            global T *x, const Sweep sweep, const Sizes s) {
  const Task t = find_task(sweep);
  if (t.system >= sweep.systems) return;

  T known[KEPT];  // the unknown of each entry of a row of U
  EACH(e, 0, SPIKE) known[e] = END(t.chunk * WIDTH + e);
  EACH(e, 0, ENTRIES - 1) known[SPIKE + 1 + e] = e < WIDTH ? END((t.chunk + 1) * WIDTH + e) : ZERO;
  // Neighbouring chunks share an end, and each writes the part that lies in its own rows.
  EACH(e, 0, SPIKE) {
    if (e < LOWER) X(t.length + e) = known[SPIKE + 1 + e];
    else X(e) = known[e];
  }

  for (int step = t.length - 1; step >= sweep.idle; step--) {
    T sum = right[AT(sweep.right, t.number, step, t.column)];
    EACH(e, 0, KEPT) if (e != SPIKE) sum -= TIMES(upper[AT(sweep.upper, t.number, step, e)], known[e]);
    X(step) = known[SPIKE] = OVER(sum, upper[AT(sweep.upper, t.number, step, SPIKE)]);
    EACH(e, 1, ENTRIES) known[KEPT - e] = known[KEPT - e - 1];
  }
}

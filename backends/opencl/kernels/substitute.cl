// Forward substitution: x becomes the solution of T x = x for a small lower triangle T.
// An upper triangle arrives with its rows and columns reversed. A work-group takes EACH columns of x.
typedef struct {
  int t_offset, t_stack, t_row, t_column, x_offset, x_stack, x_row, x_column;
  int n, columns, groups_per_matrix, is_unit;
} Sizes;

KERNEL void substitute(global const T *triangles, global T *solutions, const Sizes s) {
  const int group = get_global_id(0) / GROUP_SIZE, matrix = group / s.groups_per_matrix, left = group % s.groups_per_matrix * EACH;
  const int count = LESSER(EACH, s.columns - left);
  global const T *t = triangles + (s.t_offset + matrix * s.t_stack);
  global T *x = solutions + (s.x_offset + matrix * s.x_stack + left * s.x_column);
  T row[EACH];

#if GROUP_SIZE == 1
  T solved[LARGEST][EACH] ALIGNED(64);
  for (int i = 0; i < s.n; i++) {
    UNROLL for (int e = 0; e < EACH; e++) row[e] = x[i * s.x_row + LESSER(e, count - 1) * s.x_column];
    for (int j = 0; j < i; j++) {
      const T factor = t[i * s.t_row + j * s.t_column];
      UNROLL for (int e = 0; e < EACH; e++) row[e] -= TIMES(factor, solved[j][e]);
    }
    if (!s.is_unit) {
      const T diagonal = t[i * (s.t_row + s.t_column)];
      UNROLL for (int e = 0; e < EACH; e++) row[e] = OVER(row[e], diagonal);
    }
    UNROLL for (int e = 0; e < EACH; e++) solved[i][e] = row[e];
    for (int e = 0; e < count; e++) x[i * s.x_row + e * s.x_column] = solved[i][e];
  }
#else
  // Work-item i holds row i. It fetches its factors AHEAD steps early, so that no step waits for memory.
#define AHEAD 8
#define FACTOR(j) t[mine * s.t_row + LESSER(j, mine) * s.t_column]
  local T solved[2][EACH];
  const int i = get_local_id(0), mine = LESSER(i, s.n - 1);
  UNROLL for (int e = 0; e < EACH; e++) row[e] = i < s.n && e < count ? x[i * s.x_row + e * s.x_column] : ZERO;
  T factors[AHEAD], next[AHEAD];
  UNROLL for (int step = 0; step < AHEAD; step++) next[step] = FACTOR(step);
  for (int first = 0; first < s.n; first += AHEAD) {
    UNROLL for (int step = 0; step < AHEAD; step++) factors[step] = next[step], next[step] = FACTOR(first + AHEAD + step);
    UNROLL for (int step = 0; step < AHEAD; step++) {
      if (i == first + step) {
        if (!s.is_unit) {
          UNROLL for (int e = 0; e < EACH; e++) row[e] = OVER(row[e], factors[step]);
        }
        UNROLL for (int e = 0; e < EACH; e++) solved[step % 2][e] = row[e];
      }
      LOCAL_BARRIER;
      if (i > first + step) {
        UNROLL for (int e = 0; e < EACH; e++) row[e] -= TIMES(factors[step], solved[step % 2][e]);
      }
    }
  }
  UNROLL for (int e = 0; e < EACH; e++)
    if (i < s.n && e < count) x[i * s.x_row + e * s.x_column] = row[e];
#endif
}

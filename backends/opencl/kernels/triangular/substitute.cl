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

#if GROUP_SIZE == 1
  T row[EACH];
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
  // A work-item holds STEP neighbouring rows of one column. In each step those at the diagonal solve for theirs,
  // and those below subtract. A slab of STEP columns of T serves both, and the next is fetched meanwhile.
#define STEP 8
#define EACH_OF_STEP(k) UNROLL for (int k = 0; k < STEP; k++)
#define EACH_TURN UNROLL for (int turn = 0, at = id; turn < LARGEST * STEP / GROUP_SIZE; turn++, at += GROUP_SIZE)
#define FETCH(from) EACH_TURN {                                                                  \
    const int i = at / STEP, j = (from) + at % STEP;                                             \
    fetched[turn] = j <= i && i < s.n ? t[i * s.t_row + j * s.t_column] : FROM_REAL((R)1);       \
  }
  local T slab[LARGEST][STEP] ALIGNED(16), solved[STEP][EACH];
  const int id = get_local_id(0), column = id % EACH, top = id / EACH * STEP;
  const int height = column < count ? s.n - top : 0;
  T own[STEP], fetched[LARGEST * STEP / GROUP_SIZE];
  EACH_OF_STEP(i) own[i] = i < height ? x[(top + i) * s.x_row + column * s.x_column] : ZERO;
  FETCH(0)
  ROLLED for (int first = 0; first < s.n; first += STEP) {
    EACH_TURN slab[at / STEP][at % STEP] = fetched[turn];
    LOCAL_BARRIER;
    FETCH(first + STEP)
    if (top == first && height > 0) {
      EACH_OF_STEP(j) {
        if (!s.is_unit) own[j] = OVER(own[j], slab[top + j][j]);
        EACH_OF_STEP(i) if (i > j) own[i] -= TIMES(slab[top + i][j], own[j]);
      }
      EACH_OF_STEP(j) solved[j][column] = own[j];
    }
    LOCAL_BARRIER;
    if (top > first && height > 0) EACH_OF_STEP(j) EACH_OF_STEP(i) own[i] -= TIMES(slab[top + i][j], solved[j][column]);
    LOCAL_BARRIER;
  }
  EACH_OF_STEP(i) if (i < height) x[(top + i) * s.x_row + column * s.x_column] = own[i];
#endif
}

// Forward substitution by one work-group: up to EACH columns x become the solution of T x = x, for a small lower
// triangle T. An upper triangle arrives with its rows and columns reversed.
#define STEP 8
typedef struct { T slab[LARGEST][STEP] ALIGNED(16), solved[STEP][EACH]; } Workspace;

INLINE void substitute_columns(global const T *t, const int t_row, const int t_column, global T *x, const int x_row,
                               const int x_column, const int n, const int count, const int is_unit, local Workspace *workspace) {
#if GROUP_SIZE == 1
  T row[EACH];
  T solved[LARGEST][EACH] ALIGNED(64);
  for (int i = 0; i < n; i++) {
    UNROLL for (int e = 0; e < EACH; e++) row[e] = x[i * x_row + LESSER(e, count - 1) * x_column];
    for (int j = 0; j < i; j++) {
      const T factor = t[i * t_row + j * t_column];
      UNROLL for (int e = 0; e < EACH; e++) row[e] -= TIMES(factor, solved[j][e]);
    }
    if (!is_unit) {
      const T diagonal = t[i * (t_row + t_column)];
      UNROLL for (int e = 0; e < EACH; e++) row[e] = OVER(row[e], diagonal);
    }
    UNROLL for (int e = 0; e < EACH; e++) solved[i][e] = row[e];
    for (int e = 0; e < count; e++) x[i * x_row + e * x_column] = solved[i][e];
  }
#else
  // A work-item holds STEP neighbouring rows of one column. In each step those at the diagonal solve for theirs,
  // and those below subtract. A slab of STEP columns of T serves both, and the next is fetched meanwhile.
#define EACH_OF_STEP(k) UNROLL for (int k = 0; k < STEP; k++)
#define EACH_TURN UNROLL for (int turn = 0, at = id; turn < LARGEST * STEP / GROUP_SIZE; turn++, at += GROUP_SIZE)
#define FETCH(from) EACH_TURN {                                                                  \
    const int i = at / STEP, j = (from) + at % STEP;                                             \
    fetched[turn] = j <= i && i < n ? t[i * t_row + j * t_column] : FROM_REAL((R)1);       \
  }
  local T (*slab)[STEP] = workspace->slab, (*solved)[EACH] = workspace->solved;
  const int id = get_local_id(0), column = id % EACH, top = id / EACH * STEP;
  const int height = column < count ? n - top : 0;
  T own[STEP], fetched[LARGEST * STEP / GROUP_SIZE];
  EACH_OF_STEP(i) own[i] = i < height ? x[(top + i) * x_row + column * x_column] : ZERO;
  FETCH(0)
  ROLLED for (int first = 0; first < n; first += STEP) {
    EACH_TURN slab[at / STEP][at % STEP] = fetched[turn];
    LOCAL_BARRIER;
    FETCH(first + STEP)
    if (top == first && height > 0) {
      EACH_OF_STEP(j) {
        if (!is_unit) own[j] = OVER(own[j], slab[top + j][j]);
        EACH_OF_STEP(i) if (i > j) own[i] -= TIMES(slab[top + i][j], own[j]);
      }
      EACH_OF_STEP(j) solved[j][column] = own[j];
    }
    LOCAL_BARRIER;
    if (top > first && height > 0) EACH_OF_STEP(j) EACH_OF_STEP(i) own[i] -= TIMES(slab[top + i][j], solved[j][column]);
    LOCAL_BARRIER;
  }
  EACH_OF_STEP(i) if (i < height) x[(top + i) * x_row + column * x_column] = own[i];
#endif
}

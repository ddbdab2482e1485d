// A whole solve with small LU factors: the rows of b in the pivots' order, and both substitutions. The result is dense.
typedef struct { int offset, stack, row, column; } Stack;
typedef struct { Stack lu, b; int pivots_offset, pivots_stack, pivots_step, n, columns, groups_per_matrix; } Sizes;

#define SYNC if (GROUP_SIZE > 1) BARRIER

KERNEL void lu_solve(global const T *factors, global const int *pivots, global const T *sides, global T *solutions, const Sizes s) {
  local Workspace workspace;
  local int steps[LARGEST], origins[LARGEST];
  const int id = get_local_id(0), group = get_global_id(0) / GROUP_SIZE, matrix = group / s.groups_per_matrix;
  const int left = group % s.groups_per_matrix * EACH, count = LESSER(EACH, s.columns - left);
  global const T *lu = factors + (s.lu.offset + matrix * s.lu.stack);
  global const T *b = sides + (s.b.offset + matrix * s.b.stack + left * s.b.column);
  global T *x = solutions + (matrix * s.n * s.columns + left);

  for (int j = id; j < s.n; j += GROUP_SIZE)
    origins[j] = j, steps[j] = pivots[s.pivots_offset + matrix * s.pivots_stack + j * s.pivots_step];
  SYNC;
  for (int j = 0; j < (id == 0 ? s.n : 0); j++) {
    const int other = steps[j], moved = origins[other];
    origins[other] = origins[j], origins[j] = moved;
  }
  SYNC;
  for (int at = id; at < s.n * EACH; at += GROUP_SIZE)
    if (at % EACH < count) x[at / EACH * s.columns + at % EACH] = b[origins[at / EACH] * s.b.row + at % EACH * s.b.column];

  ROLLED for (int step = 1; step >= -1; step -= 2) {  // L forwards, and then U backwards
    const int start = step > 0 ? 0 : s.n - 1;
    SYNC;
    substitute_columns(lu + start * (s.lu.row + s.lu.column), step * s.lu.row, step * s.lu.column,
                       x + start * s.columns, step * s.columns, 1, s.n, count, step > 0, &workspace);
  }
}

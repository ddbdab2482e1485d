// A solve with a small lower triangle. A work-group takes EACH columns of x.
typedef struct {
  int t_offset, t_stack, t_row, t_column, x_offset, x_stack, x_row, x_column;
  int n, columns, groups_per_matrix, is_unit;
} Sizes;

KERNEL void substitute(global const T *triangles, global T *solutions, const Sizes s) {
  local Workspace workspace;
  const int group = get_global_id(0) / GROUP_SIZE, matrix = group / s.groups_per_matrix, left = group % s.groups_per_matrix * EACH;
  global const T *t = triangles + (s.t_offset + matrix * s.t_stack);
  global T *x = solutions + (s.x_offset + matrix * s.x_stack + left * s.x_column);
  substitute_columns(t, s.t_row, s.t_column, x, s.x_row, s.x_column, s.n, LESSER(EACH, s.columns - left), s.is_unit, &workspace);
}

// The dots of a Hermitian M, from its upper triangle. The first work-groups have one of the panel's dots each.
// The others have a square tile (i, j), counted from the one that has `head`. Its sums along rows go to share j, and
// those down columns to share i.
#define TILE (SIDE * SPAN)
#define EACH_COLUMN UNROLL for (int c = 0, column = left + across; c < SPAN; c++, column += SIDE)
#define X(i) ((i) > s.head && (i) < n ? work[s.x + (i)] : ZERO)

INLINE T sum_of_parts(local const T *parts) {
  T sum = ZERO;
  UNROLL for (int k = 0; k < SIDE; k++) sum += parts[k];
  return sum;
}

KERNEL void triangle_dots(global const T *matrices, global T *works, global T *all_dots, const Sizes s) {
  local T shared[GROUP_SIZE], x_of_rows[TILE], parts[TILE][SIDE + 1];
  const int id = get_local_id(0), matrix = get_group_id(0) / s.groups, own = get_group_id(0) % s.groups, n = s.n;
  global const T *m = matrices + matrix * n * n;
  global T *work = works + matrix * s.work_stack, *dots = all_dots + matrix * s.dots_stack;
  const bool has_tile = own >= s.depth + 2;
  const int tile = !has_tile ? 0 : s.head % 2 ? s.groups - 1 - own : own - s.depth - 2;  // to and fro, for the cache
  int j = GREATER((int)sqrt(2.0f * tile) - 2, 0);
  while ((j + 1) * (j + 2) / 2 <= tile) j++;
  const int i = tile - j * (j + 1) / 2, top = (s.head / TILE + i) * TILE, left = (s.head / TILE + j) * TILE;
  const int down = id / SIDE, across = id % SIDE;

  for (int k = id; k < TILE; k += GROUP_SIZE) x_of_rows[k] = X(top + k);
  T sum = ZERO, x[SPAN], column_sums[SPAN];
  EACH_COLUMN x[c] = X(column), column_sums[c] = ZERO;
  SYNC;
  if (has_tile) {
    ROLLED for (int row = top + down; row < top + TILE; row += SIDE) {
      const T x_of_row = x_of_rows[row - top];
      T row_sum = ZERO, entries[SPAN];  // beyond the matrix, any will do: they meet zeros of x
      EACH_COLUMN entries[c] = m[LESSER(row, n - 1) * n + LESSER(column, n - 1)];
      EACH_COLUMN {
        row_sum += TIMES(entries[c], (row <= column ? x[c] : ZERO));
        column_sums[c] += TIMES(CONJUGATE(entries[c]), (row < column ? x_of_row : ZERO));
      }
      parts[row - top][across] = row_sum;
      sum += TIMES(CONJUGATE(x_of_row), row_sum);
    }
    EACH_COLUMN sum += TIMES(CONJUGATE(x[c]), column_sums[c]);
  } else {
    sum = panel_dot(m, work, s, own);
  }
  REDUCE(sum, +=, shared)
  if (id == 0) *(has_tile ? FORMS + tile : work + PANEL_DOTS + own) = sum;

  for (int k = id; has_tile && k < LESSER(TILE, n - top); k += GROUP_SIZE) SHARE(j)[top + k] = sum_of_parts(parts[k]);
  SYNC;
  EACH_COLUMN parts[column - left][down] = column_sums[c];
  SYNC;
  for (int k = id; has_tile && k < LESSER(TILE, n - left); k += GROUP_SIZE)
    SHARE(i)[left + k] = sum_of_parts(parts[k]) + (i == j ? SHARE(i)[left + k] : ZERO);
}

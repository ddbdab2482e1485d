// The panel's new column of Y = A W. Each team takes TURNS rows of A.
KERNEL void hessenberg_dots(global const T *matrices, global T *works, const Sizes s) {
  local T shared[GROUP_SIZE];
  const int matrix = get_group_id(0) / s.groups, first = s.top + get_group_id(0) % s.groups * TURNS * TEAMS;
  global const T *w = W + s.depth * s.n;
  for (int turn = 0; turn < TURNS; turn++) {
    const int i = first + turn * TEAMS + TEAM;
    T sum = ZERO;
    if (i < s.n) {
      global const T *row = matrices + (matrix * s.n + i) * s.n;
      SEVERAL_AT_ONCE for (int c = s.top + LANE; c < s.n; c += LANES) sum += TIMES(row[c], w[c]);
    }
    sum = team_sum(sum, shared);
    if (LANE == 0 && i < s.n) Y[s.depth * s.n + i] = sum;
  }
}

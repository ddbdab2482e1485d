// A work-group applies a piece's reflectors, one by one, to a band that stays in its registers.
// Each work-item fetches one element of the next reflector while the current one is applied.
KERNEL void reflect(global const T *reflectors, global const T *taus, global const T *sources, global T *targets, const ReflectSizes s) {
  local T columns[2][SECTIONS][EACH] ALIGNED(16), partial[SECTIONS][WIDTH];
  const Piece piece = find_piece(s.pieces, get_group_id(0) / s.bands);
  const int k = get_local_id(0) % WIDTH, section = get_local_id(0) / WIDTH, column = get_group_id(0) % s.bands * WIDTH + k;
  const int given = s.pieces.head ? s.pieces.head : piece.rows, fetched_row = k * SECTIONS + section;
  T c[EACH], element = ZERO, tau = ZERO;
  EACH_ROW c[e] = ROW < given && column < s.columns ? sources[AT(s.source, piece, piece.index * given + ROW, column)] : ZERO;

  ROLLED for (int step = -1; step < piece.steps; step++) {
    local T *v = columns[step & 1][section];
    const T factor = s.is_adjoint ? CONJUGATE(tau) : tau;
    if (k < EACH) v[k] = element;
    if (step + 1 < piece.steps) {
      const int j = s.is_adjoint ? step + 1 : piece.steps - 2 - step;
      element = FROM_REAL((R)(fetched_row == j));
      if (fetched_row > j && fetched_row < piece.rows) element = reflectors[AT(s.v, piece, piece.top + fetched_row, j)];
      tau = taus[AT(s.tau, piece, piece.index, j)];
    }
    LOCAL_BARRIER;
    T sums[2] = {ZERO, ZERO};
    EACH_ROW sums[e % 2] += TIMES(CONJUGATE(v[e]), c[e]);
    partial[section][k] = sums[0] + sums[1];
    LOCAL_BARRIER;
    T dot = ZERO;
    UNROLL for (int other = 0; other < SECTIONS; other++) dot += partial[other][k];
    const T weight = step < 0 ? ZERO : TIMES(factor, dot);
    EACH_ROW c[e] -= TIMES(v[e], weight);
  }
  BARRIER;
  EACH_ROW if (ROW < piece.rows && column < s.columns) targets[AT(s.target, piece, piece.top + ROW, column)] = c[e];
}

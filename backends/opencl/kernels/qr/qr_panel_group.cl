// Householder QR of a piece that stays in a work-group's registers. One round of sums gives both a column's
// norm and its products with the others.
KERNEL void qr_panel(global T *matrices, global T *taus, global T *summaries, const PanelSizes s) {
  local T columns[2][SECTIONS][EACH] ALIGNED(16), diagonal_rows[2][WIDTH], partial[SECTIONS][WIDTH];
  const Piece piece = find_piece(s.pieces, get_group_id(0));
  const int k = get_local_id(0) % WIDTH, section = get_local_id(0) / WIDTH, width = s.pieces.width;
  T a[EACH], inverse = ZERO;

  R largest = 0;
  EACH_ROW a[e] = ROW < piece.rows && k < width ? matrices[AT(s.a, piece, piece.top + ROW, k)] : ZERO;
  EACH_ROW largest = fmax(largest, LARGER_PART(a[e]));
  partial[section][k] = FROM_REAL(largest);
  LOCAL_BARRIER;
  for (int other = 0; other < SECTIONS; other++) largest = fmax(largest, REAL_PART(partial[other][k]));
  const int shift = piece.steps ? shift_for(largest) : 0;
  const Scale up = power_of_two(shift);
  EACH_ROW a[e] = SCALED(a[e], up);

  ROLLED for (int j = 0; j < piece.steps; j++) {
    local T *x = columns[j % 2][section], *first = diagonal_rows[j % 2];
    if (k == j) EACH_ROW x[e] = IS_TOP && ROW <= j ? ZERO : a[e];
    EACH_ROW if (IS_TOP && ROW == j) first[k] = a[e];
    LOCAL_BARRIER;
    T sums[2] = {ZERO, ZERO};
    EACH_ROW sums[e % 2] += TIMES(CONJUGATE(x[e]), a[e]);
    partial[section][k] = sums[0] + sums[1];
    LOCAL_BARRIER;

    T dot = ZERO;
    R squared = 0;
    UNROLL for (int other = 0; other < SECTIONS; other++) dot += partial[other][k], squared += REAL_PART(partial[other][j]);
    const Reflector h = reflector_for(first[j], squared);
    if (k > j) {
      const T weight = weight_of(h, first[k], dot), factor = TIMES(h.inverse, weight);
      EACH_ROW if (!IS_TOP || ROW >= j) a[e] -= IS_TOP && ROW == j ? weight : TIMES(x[e], factor);
    }
    if (k == j) {
      inverse = h.inverse;
      EACH_ROW if (IS_TOP && ROW == j) a[e] = FROM_REAL(h.beta);
      if (section == 0) taus[AT(s.tau, piece, piece.index, j)] = h.tau;
    }
  }

  if (k >= width) return;
  const Scale down = power_of_two(-shift);
  EACH_ROW {
    const int is_reflector = piece.steps && (!IS_TOP || ROW > k);
    const T value = is_reflector ? TIMES(a[e], inverse) : SCALED(a[e], down);
    if (ROW < piece.rows) matrices[AT(s.a, piece, piece.top + ROW, k)] = value;
    if (IS_TOP && ROW < s.pieces.head) summaries[AT(s.summary, piece, piece.index * width + ROW, k)] = is_reflector ? ZERO : value;
  }
}

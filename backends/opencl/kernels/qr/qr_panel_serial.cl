// Householder QR of up to HEIGHT x WIDTH elements by one work-item. Loops along a row have a fixed length, and vectorise.
#define EACH_COLUMN UNROLL for (int k = 0; k < WIDTH; k++)

KERNEL void qr_panel(global T *matrices, global T *taus, global T *summaries, const PanelSizes s) {
  if (get_global_id(0) >= s.pieces.count) return;
  const Piece piece = find_piece(s.pieces, get_global_id(0));
  const int width = s.pieces.width;
  T a[HEIGHT][WIDTH] ALIGNED(64);
  R largest[WIDTH];
  Scale scales[WIDTH];

  EACH_COLUMN largest[k] = 0;
  for (int i = 0; i < piece.rows; i++) {
    EACH_COLUMN a[i][k] = ZERO;
    for (int k = 0; k < width; k++) a[i][k] = matrices[AT(s.a, piece, piece.top + i, k)];
    EACH_COLUMN largest[k] = GREATER(LARGER_PART(a[i][k]), largest[k]);
  }
  if (piece.steps) {
    for (int k = 0; k < width; k++) scales[k] = power_of_two(shift_for(largest[k]));
    for (int i = 0; i < piece.rows; i++)
      for (int k = 0; k < width; k++) a[i][k] = SCALED(a[i][k], scales[k]);
    for (int k = 0; k < width; k++) scales[k] = power_of_two(-shift_for(largest[k]));
  }

  for (int j = 0; j < piece.steps; j++) {
    T dots[WIDTH], weights[WIDTH];
    EACH_COLUMN dots[k] = ZERO;
    for (int first = j + 1; first < piece.rows; first += 16) {  // short sums round less
      T sums[WIDTH];
      EACH_COLUMN sums[k] = ZERO;
      for (int i = first; i < LESSER(first + 16, piece.rows); i++) {
        const T x = CONJUGATE(a[i][j]);
        EACH_COLUMN sums[k] += TIMES(x, a[i][k]);
      }
      EACH_COLUMN dots[k] += sums[k];
    }
    const Reflector h = reflector_for(a[j][j], REAL_PART(dots[j]));
    taus[AT(s.tau, piece, piece.index, j)] = h.tau;
    EACH_COLUMN weights[k] = weight_of(h, a[j][k], dots[k]);
    for (int k = j + 1; k < width; k++) a[j][k] = SCALED(a[j][k] - weights[k], scales[k]);
    a[j][j] = FROM_REAL(SCALED(h.beta, scales[j]));
    for (int i = j + 1; i < piece.rows; i++) {
      const T v = TIMES(a[i][j], h.inverse);
      EACH_COLUMN {
        const T old = a[i][k], updated = old - TIMES(v, weights[k]);
        a[i][k] = k > j ? updated : k == j ? v : old;
      }
    }
  }

  for (int i = 0; i < piece.rows; i++)
    for (int k = 0; k < width; k++) matrices[AT(s.a, piece, piece.top + i, k)] = a[i][k];
  for (int i = 0; i < s.pieces.head; i++)
    for (int k = 0; k < width; k++)
      summaries[AT(s.summary, piece, piece.index * width + i, k)] = i < piece.rows && (i <= k || !piece.steps) ? a[i][k] : ZERO;
}

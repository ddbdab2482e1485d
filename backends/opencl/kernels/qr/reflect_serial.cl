// One work-item applies a piece's reflectors, one by one, to a band of up to HEIGHT x WIDTH elements.
#define EACH_COLUMN UNROLL for (int k = 0; k < WIDTH; k++)

KERNEL void reflect(global const T *reflectors, global const T *taus, global const T *sources, global T *targets, const ReflectSizes s) {
  if (get_global_id(0) / s.bands >= s.pieces.count) return;
  const Piece piece = find_piece(s.pieces, get_global_id(0) / s.bands);
  const int left = get_global_id(0) % s.bands * WIDTH, width = LESSER(WIDTH, s.columns - left);
  const int given = s.pieces.head ? s.pieces.head : piece.rows;
  T c[HEIGHT][WIDTH] ALIGNED(64), v[HEIGHT];

  for (int i = 0; i < piece.rows; i++) {
    EACH_COLUMN c[i][k] = ZERO;
    if (i < given)
      for (int k = 0; k < width; k++) c[i][k] = sources[AT(s.source, piece, piece.index * given + i, left + k)];
  }
  for (int step = 0; step < piece.steps; step++) {
    const int j = s.is_adjoint ? step : piece.steps - 1 - step;
    const T stored = taus[AT(s.tau, piece, piece.index, j)], tau = s.is_adjoint ? CONJUGATE(stored) : stored;
    T weights[WIDTH];
    v[j] = FROM_REAL((R)1);
    for (int i = j + 1; i < piece.rows; i++) v[i] = reflectors[AT(s.v, piece, piece.top + i, j)];
    EACH_COLUMN weights[k] = ZERO;
    for (int first = j; first < piece.rows; first += 16) {  // short sums round less
      T sums[WIDTH];
      EACH_COLUMN sums[k] = ZERO;
      for (int i = first; i < LESSER(first + 16, piece.rows); i++) EACH_COLUMN sums[k] += TIMES(CONJUGATE(v[i]), c[i][k]);
      EACH_COLUMN weights[k] += sums[k];
    }
    EACH_COLUMN weights[k] = TIMES(tau, weights[k]);
    for (int i = j; i < piece.rows; i++) {
      const T x = v[i];
      EACH_COLUMN c[i][k] -= TIMES(x, weights[k]);
    }
  }
  for (int i = 0; i < piece.rows; i++)
    for (int k = 0; k < width; k++) targets[AT(s.target, piece, piece.top + i, left + k)] = c[i][k];
}

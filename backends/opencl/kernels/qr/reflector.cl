// What the Householder kernels share. A matrix is cut into pieces of `height` rows, each with reflectors
// of its own. If `head` is not 0, the first piece has that many rows instead, and no reflectors.
typedef struct { int offset, stack, row, column; } Matrices;
typedef struct { int rows, width, head, height, pieces, count; } Pieces;  // `count` is over the whole stack
typedef struct { int matrix, index, top, rows, steps; } Piece;

#define AT(matrices, piece, i, j) \
  (matrices.offset + piece.matrix * matrices.stack + (i) * matrices.row + (j) * matrices.column)

INLINE Piece find_piece(const Pieces p, const int number) {
  Piece piece = {number / p.pieces, number % p.pieces, 0, p.rows, 0};
  if (p.head) {
    piece.top = piece.index ? p.head + (piece.index - 1) * p.height : 0;
    piece.rows = piece.index ? LESSER(p.height, p.rows - piece.top) : p.head;
  }
  if (piece.index || !p.head) piece.steps = LESSER(piece.rows, p.width);
  return piece;
}

#if IS_COMPLEX
#define LARGER_PART(z) fmax(fabs((z).x), fabs((z).y))
#define SQUARED(z) ((z).x * (z).x + (z).y * (z).y)
#define IS_REAL(z) ((z).y == 0)
#else
#define LARGER_PART(z) fabs(z)
#define SQUARED(z) ((z) * (z))
#define IS_REAL(z) 1
#endif

// Each column is scaled by a power of two to near 2^TOP_EXPONENT, where sums of squares cannot overflow, and
// underflow only for what is far below rounding. One factor could not span the range, so there are two.
typedef struct { R first, second; } Scale;

INLINE int shift_for(const R largest) { return TOP_EXPONENT - clamp(ilogb(largest), 1 - MAX_EXPONENT, MAX_EXPONENT); }

INLINE Scale power_of_two(const int shift) {
  const Scale scale = {ldexp((R)1, shift / 2), ldexp((R)1, shift - shift / 2)};
  return scale;
}

#define SCALED(x, scale) ((x) * scale.first * scale.second)

// I - tau v v^H, with v = (1, x * inverse), whose adjoint takes (alpha, x) to (beta, 0). LAPACK's signs.
typedef struct { T tau, inverse; R beta; int is_identity; } Reflector;

INLINE Reflector reflector_for(const T alpha, const R x_squared) {
  const R squared = SQUARED(alpha) + x_squared;
  Reflector h = {ZERO, ZERO, REAL_PART(alpha), (x_squared == 0 && IS_REAL(alpha)) || squared < NEGLIGIBLE};
  if (!h.is_identity) {
    h.beta = -copysign(sqrt(squared), REAL_PART(alpha));
    const T gap = alpha - FROM_REAL(h.beta);
    h.tau = -gap / h.beta;
    h.inverse = OVER(FROM_REAL((R)1), gap);
  }
  return h;
}

// What a column loses in the reflector's first row, given its element there and x^H times the rest.
INLINE T weight_of(const Reflector h, const T first, const T dot) {
  const T along = first + TIMES(CONJUGATE(h.inverse), dot);
  return h.is_identity ? ZERO : TIMES(CONJUGATE(h.tau), along);
}

// `qr_panel` factors each piece in place, and copies its triangle (or the head) to `width` rows of the summary.
typedef struct { Pieces pieces; Matrices a, tau, summary; } PanelSizes;

// `reflect` sets each piece of the target to its Q or Q^H times the source. If the matrix has a head, the source
// is a summary, padded with zeros. Only in that case may the target be the reflectors themselves.
typedef struct { Pieces pieces; Matrices v, tau, source, target; int columns, bands, is_adjoint; } ReflectSizes;

// The exact test of ops/linalg/singularity.py, for up to TESTED columns. Sets of columns are bits of a word.
// SHARERS work-items take a matrix together, each with its own columns.
#if SHARERS > 1
#define SHARED local
#define SHARERS_MEET BARRIER
#else
#define SHARED private
#define SHARERS_MEET
#endif

#define IS_DOUBTFUL(pivot, above) (MAGNITUDE(pivot) * (R)(1L << DOUBTFUL_BITS) < MAGNITUDE(above))
#define FRACTION_BITS (sizeof(R) == 4 ? 23 : 52)

// x modulo the prime, times a power of two that is the same for all x.
INLINE ulong residue_of_real(const R x) {
  const union { R value; uint narrow; ulong wide; } size = {fabs(x)};
  const ulong bits = sizeof(R) == 4 ? size.narrow : size.wide;
  int shift = GREATER((int)(bits >> FRACTION_BITS) - 1, 0);
  ulong residue = (bits - ((ulong)shift << FRACTION_BITS)) % PRIME;
  ROLLED for (; shift > 0; shift -= 32) residue = (residue << LESSER(shift, 32)) % PRIME;
  return x < 0 ? PRIME - residue : residue;
}

// UINT_MAX stands for a value that is not finite.
INLINE uint residue_of(const T x) {
  if (!isfinite(MAGNITUDE(x))) return UINT_MAX;
#if IS_COMPLEX
  return (residue_of_real(x.x) + IMAGINARY_UNIT * residue_of_real(x.y)) % PRIME;
#else
  return residue_of_real(x) % PRIME;
#endif
}

// The columns that are combinations of earlier ones. None is, from a column that is not finite onwards.
INLINE uint dependent_columns(global const T *a, const int row, const int column, const int rows, const int n,
                              const int id, SHARED uint (*rest)[TESTED]) {
  ROLLED for (int c = id; c < n; c += SHARERS) {
    ROLLED for (int i = 0; i < n; i++) rest[i][c] = residue_of(a[i * row + c * column]);
    // Further rows are mixed into those, with weights that have no pattern. That keeps the columns' relations.
    ROLLED for (int r = n; r < rows; r++) {
      const uint x = residue_of(a[r * row + c * column]);
      ROLLED for (int i = 0; i < n; i++) {
        const ulong weight = (i + 1) * 2654435761u;
        rest[i][c] = GREATER(x, rest[i][c]) == UINT_MAX ? UINT_MAX : (rest[i][c] * weight + x) % PRIME;
      }
    }
  }
  uint dependent = 0, allowed = UINT_MAX;
  ROLLED for (int j = 0; j < n; j++) {
    SHARERS_MEET;
    int place = 0;
    ROLLED for (int i = 1; i < n; i++) place = rest[i][j] > rest[place][j] ? i : place;
    const ulong pivot = rest[place][j];
    if (pivot == UINT_MAX) allowed = 0;
    if (pivot == 0) dependent |= allowed & (1u << j);
    // This clears the pivot's own row too, so no row need move.
    ROLLED for (int c = j + 1 + id; c < n && pivot != 0; c += SHARERS) {
      const ulong top = rest[place][c];
      ROLLED for (int i = 0; i < n; i++)
        rest[i][c] = GREATER(top, rest[i][c]) == UINT_MAX ? UINT_MAX : (rest[i][c] * pivot + (PRIME - rest[i][j]) * top) % PRIME;
    }
  }
  return dependent;
}

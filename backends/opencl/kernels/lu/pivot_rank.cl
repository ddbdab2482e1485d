// A magnitude's leading 32 bits, which are enough to choose a pivot by. Only a zero has the rank 0.
INLINE uint rank_of(const T x) {
  const union { R size; uint words[2]; } bits = {MAGNITUDE(x)};
  return sizeof(R) == 4 ? bits.words[0] : 2 * bits.words[1] + LESSER(bits.words[0], 1);
}

// A NaN is the best pivot here too. Otherwise a zero beside it would win, and the matrix would pass for singular.
INLINE R pivot_size(const T x) { return MAGNITUDE(x) < INFINITY ? MAGNITUDE(x) : INFINITY; }

#define WARPS (GROUP_SIZE / 32)
#define NOWHERE UINT_MAX

// A magnitude's leading 32 bits, which are enough to choose a pivot by. Only a zero has the rank 0.
INLINE uint rank_of(const T x) {
  const union { R size; uint words[2]; } bits = {MAGNITUDE(x)};
  return sizeof(R) == 4 ? bits.words[0] : 2 * bits.words[1] + LESSER(bits.words[0], 1);
}

// The bits that the rank leaves out.
INLINE uint trailing_bits(const T x) {
  const union { R size; uint words[2]; } bits = {MAGNITUDE(x)};
  return sizeof(R) == 4 ? 0 : bits.words[0];
}

#define WARPS (GROUP_SIZE / 32)
#define NOWHERE UINT_MAX

// Scale and round a factor to integers, and pack their residues and their magnitudes as signed bytes.
// The magnitudes are rounded down, in units of 2^`coarseness`. They decide which tiles are in doubt, so a line of
// zeros gets the largest, since its products are exact, and a line that is out of range gets zeros.
#define LIMB 21
#define EACH_TERM UNROLL for (int e = 0; e < 16; e++)

INLINE uint4 as_piece(const uint *bytes) {
#define WORD(e) (bytes[e] & 255 | (bytes[e + 1] & 255) << 8 | (bytes[e + 2] & 255) << 16 | bytes[e + 3] << 24)
  return (uint4)(WORD(0), WORD(4), WORD(8), WORD(12));
}

// Between -modulus / 2 and modulus / 2. All is done in 32 bits.
INLINE uint residue(const long x, const uint modulus) {
  const uint low = x & (1 << LIMB) - 1, rest = x >> LIMB;
  const uint middle = WORDS > 2 ? rest & (1 << LIMB) - 1 : rest, high = WORDS > 2 ? x >> 2 * LIMB : 0;  // the last is signed
  const uint congruent = low + middle * ((1u << LIMB) % modulus) + high * (uint)((1ul << 2 * LIMB) % modulus);
  return (congruent + (modulus << LIMB) + modulus / 2) % modulus - modulus / 2;
}

KERNEL void split(global const T *factor, global const int *exponents, global uint4 *packed, const Lines f,
                  const Packing p, const int coarseness) {
  const Share share = own_share(p);
  const int exponent = share.line < f.count ? exponents[share.line] : ALL_ZERO;
  const int is_scaled = exponent != ALL_ZERO && exponent != OUT_OF_RANGE;
  const T scale = ldexp((T)1, is_scaled ? exponent : 0);
  T terms[16];
  EACH_TERM {
    const int k = (share.slice * 16 + e) * PIECES + share.piece;
    terms[e] = is_scaled && k < f.k ? factor[f.offset + share.line * f.outer + k * f.inner] : 0;
  }
  long whole[16];
  EACH_TERM whole[e] = convert_long_rte(terms[e] * scale);

  const long plane = (long)p.slices * p.panel_lines * PIECES;
  packed += place_of(p, share);
  uint bytes[16];
  UNROLL for (int i = 0; i < MODULI; i++) {
    EACH_TERM bytes[e] = residue(whole[e], MODULUS[i]);
    packed[i * plane] = as_piece(bytes);
  }
  EACH_TERM bytes[e] = exponent == ALL_ZERO ? 127 : min((uint)(abs(whole[e]) >> coarseness), 127u);
  packed[MODULI * plane] = as_piece(bytes);
}

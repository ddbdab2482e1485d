// From residues to the product, by the Chinese remainder theorem: the sum of each residue times its weight, less
// the nearest multiple of the moduli's product. That is exact in WORDS words, and is then rounded once.
constant uint WEIGHT[MODULI][WORDS] = {LISTED_WEIGHTS};  // the lowest word first
constant uint FRACTION[MODULI] = {LISTED_FRACTIONS};  // a weight over the moduli's product, times 2^FRACTION_BITS
constant uint MINUS_PRODUCT[WORDS] = {LISTED_MINUS_PRODUCT};

typedef struct { int offset, down, across, rows, columns, tiles_down, tiles_across; } Result;

// The signed integer high * 2^64 + low, times 2^exponent.
INLINE double rounded(ulong high, ulong low, const int exponent) {
  const int is_negative = high >> 63;
  if (is_negative) { high = ~high + (low == 0); low = -low; }
  const int dropped = 64 - clz(high);
  const ulong leading = high ? high << (64 - dropped) | low >> dropped | (low << (64 - dropped) != 0) : low;
  const double size = ldexp(convert_double_rte(leading), dropped + exponent);
  return is_negative ? -size : size;
}

INLINE T joined(const uint *words, const int byte, const int exponent) {
  ulong sums[4] = {0, 0, 0, 0};
  uint multiple = 1 << (FRACTION_BITS - 1);
  UNROLL for (int i = 0; i < MODULI; i++) {
    const uint residue = words[i] >> 8 * byte & 255;
    multiple += residue * FRACTION[i];
    UNROLL for (int w = 0; w < WORDS; w++) sums[w] += (ulong)residue * WEIGHT[i][w];
  }
  UNROLL for (int w = 0; w < WORDS; w++) sums[w] += (ulong)(multiple >> FRACTION_BITS) * MINUS_PRODUCT[w] + (w ? sums[w - 1] >> 32 : 0);
  const ulong low = sums[1] << 32 | (uint)sums[0];
  return WORDS > 2 ? rounded(sums[3] << 32 | (uint)sums[2], low, exponent) : ldexp(convert_float_rte((long)low), exponent);
}

KERNEL void join(global const uint *residues, global const int *doubts, global const int *row_exponents,
                 global const int *column_exponents, global T *result, const Result r) {
  const uint lane = get_local_id(0) % 32, block = GROUP * (GROUP_SIZE / 32) + get_local_id(0) / 32;
  const uint blocks_across = r.tiles_across * (DOUBT_COLUMNS / 8), blocks = r.tiles_down * (DOUBT_ROWS / 16) * blocks_across;
  const int top = block / blocks_across * 16 + lane / 4, left = block % blocks_across * 8 + lane % 4 * 2;
  if (square_is_in_doubt(doubts, top, left, r.rows, r.columns)) return;
  uint words[MODULI];
  UNROLL for (int i = 0; i < MODULI; i++) words[i] = residues[((long)i * blocks + block) * 32 + lane];
  UNROLL for (int e = 0; e < 4; e++) {
    const int row = top + e / 2 * 8, column = left + e % 2;
    if (row >= r.rows || column >= r.columns) continue;
    const int a = row_exponents[row], b = column_exponents[column];
    result[r.offset + row * r.down + column * r.across] = joined(words, e, a == ALL_ZERO || b == ALL_ZERO ? 0 : -a - b);
  }
}

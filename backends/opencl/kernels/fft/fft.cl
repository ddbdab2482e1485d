// One pass of a Fourier transform: what the CPU and GPU kernels share.
//
// An array is (outer, total, inner), and is transformed along its middle axis. A pass does transforms of
// `length` terms that lie `apart` = total / length apart. If that is not the whole job, it twiddles its
// results and stores them in Stockham's order, so that the last pass leaves them sorted.
//
// Within a pass, stages of small radix work in place, by decimation in frequency. An inverse transform is
// the conjugate of the transform of the conjugate.
#pragma OPENCL FP_CONTRACT ON

typedef struct { int value; uint magic; int shift; } Divisor;

typedef struct {
  R scale, sign;  // the sign is -1 for an inverse transform
  ulong radices;  // a byte for each stage
  Divisor inner, apart, done;  // `done` is the product of the lengths of earlier passes
  int total, length, lines, fine_bits;
  int outer_stride, stride, inner_stride;
  int present, reads_complex, reads_half;  // the input's terms, their type, and whether symmetry implies the rest
  int kept, writes_real;
  int group_lines, reads_across, writes_across;  // `across`: neighbouring lines are neighbours in memory
  int offset;
} Sizes;

// `roots` has the roots of unity of order `length`, the place at which the stages leave each term, and the stages'
// twiddle factors, in the order in which neighbouring work-items read them.
// `turns` has the smallest roots of order `total`, less one, and then every 2**fine_bits-th root.
#define POINTERS(how) global const T *how roots, global const T *how turns, global const T *how in, global T *how out
#define PARAMETERS POINTERS(), const Sizes s
#define ARGUMENTS roots, turns, in, out, s

typedef struct {
  int in, out;  // the addresses of the whole transform's first terms
  int first_in, first_out;  // the terms of it at which this line starts
  int turn;  // result k is twiddled by the root of order `total` to the power k * turn
} Line;

INLINE int over(const uint n, const Divisor d) { return ((uint)((ulong)n * d.magic >> 32) + n) >> d.shift; }

INLINE Line line_at(const Sizes s, const int number) {
  const int row = over(number, s.inner), inner = number - row * s.inner.value;
  const int outer = over(row, s.apart), start = row - outer * s.apart.value;
  Line line;
  line.turn = over(start, s.done) * s.done.value;
  line.in = s.offset + outer * s.outer_stride + inner * s.inner_stride;
  line.out = outer * s.kept * s.inner.value + inner;
  line.first_in = start;
  line.first_out = line.turn * (s.length - 1) + start;
  return line;
}

INLINE T product(const T a, const T b) { return (T)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

INLINE int reads_plainly(const Sizes s) { return s.reads_complex && !s.reads_half && s.present == s.total; }

INLINE T load_plain(PARAMETERS, const Line line, const int j) {
  const T z = in[line.in + (line.first_in + j * s.apart.value) * s.stride];
  return (T)(z.x, z.y * s.sign);
}

INLINE int reads_reals(const Sizes s) { return !s.reads_complex && s.present == s.total; }

INLINE T load_real(PARAMETERS, const Line line, const int j) {
  return (T)(((global const R *)in)[line.in + (line.first_in + j * s.apart.value) * s.stride], 0);
}

// Any other case. This has no branch around a load, so that a GPU can have many under way.
INLINE T load(PARAMETERS, const Line line, const int j) {
  const int term = line.first_in + j * s.apart.value, opposite = s.total - term;
  const int is_mirrored = s.reads_half & (opposite < term), source = is_mirrored ? opposite : term;
  const int is_real = !s.reads_complex | (s.reads_half & ((term == 0) | (term == opposite)));
  const long at = (long)(line.in + LESSER(source, s.present - 1) * s.stride) << s.reads_complex;
  const R x = ((global const R *)in)[at], y = ((global const R *)in)[at + s.reads_complex];
  const R signed_y = is_real ? 0 : y * (is_mirrored ? -s.sign : s.sign);
  return source < s.present ? (T)(x, signed_y) : (T)(0);
}

INLINE int is_last_pass(const Sizes s) { return s.done.value == s.apart.value; }

INLINE int writes_plainly(const Sizes s) { return is_last_pass(s) && !s.writes_real && s.kept == s.total; }

// Adding zero keeps conjugation from leaving negative zeros.
INLINE void store_plain(PARAMETERS, const Line line, const int k, const T z) {
  out[line.out + (line.first_out + k * s.done.value) * s.inner.value] = z * (T)(s.scale, s.scale * s.sign) + (T)(0);
}

INLINE void store(PARAMETERS, const Line line, const int k, T z) {
  if (!is_last_pass(s)) {
    const int power = k * line.turn, fine = 1 << s.fine_bits;
    const T coarse = turns[fine + (power >> s.fine_bits)];
    z = product(z, coarse + product(coarse, turns[power & (fine - 1)]));
  }
  const int term = line.first_out + k * s.done.value;
  if (term >= s.kept) return;
  if (s.writes_real) ((global R *)out)[line.out + term * s.inner.value] = z.x * s.scale;
  else store_plain(ARGUMENTS, line, k, z);
}

// A term of one line on a GPU, and of a vector of lines on a CPU.
typedef struct { V x, y; } Term;

INLINE Term term_of(const V x, const V y) {
  Term z;
  z.x = x, z.y = y;
  return z;
}

INLINE Term plus(const Term a, const Term b) { return term_of(a.x + b.x, a.y + b.y); }
INLINE Term minus(const Term a, const Term b) { return term_of(a.x - b.x, a.y - b.y); }
INLINE Term over_i(const Term a) { return term_of(a.y, -a.x); }
INLINE Term times(const Term a, const T w) { return term_of(a.x * w.x - a.y * w.y, a.x * w.y + a.y * w.x); }
INLINE Term plus_scaled(const Term a, const Term b, const R c) { return term_of(a.x + b.x * c, a.y + b.y * c); }

INLINE void butterfly2(Term *z) {
  const Term sum = plus(z[0], z[1]);
  z[1] = minus(z[0], z[1]), z[0] = sum;
}

INLINE void butterfly4(Term *z) {
  const Term a = plus(z[0], z[2]), b = minus(z[0], z[2]), c = plus(z[1], z[3]), d = over_i(minus(z[1], z[3]));
  z[0] = plus(a, c), z[1] = plus(b, d), z[2] = minus(a, c), z[3] = minus(b, d);
}

INLINE void butterfly8(Term *z) {
  Term even[4], odd[4];
  UNROLL for (int r = 0; r < 4; r++) even[r] = plus(z[r], z[r + 4]), odd[r] = minus(z[r], z[r + 4]);
  odd[1] = term_of((odd[1].x + odd[1].y) * ROOT_HALF, (odd[1].y - odd[1].x) * ROOT_HALF);
  odd[2] = over_i(odd[2]);
  odd[3] = term_of((odd[3].y - odd[3].x) * ROOT_HALF, (odd[3].x + odd[3].y) * -ROOT_HALF);
  butterfly4(even);
  butterfly4(odd);
  UNROLL for (int r = 0; r < 4; r++) z[2 * r] = even[r], z[2 * r + 1] = odd[r];
}

// Terms r and radix - r share their cosines and sines.
INLINE void odd_butterfly(Term *z, const int radix, global const T *roots, const int step) {
  Term sums[MOST_RADIX / 2], differences[MOST_RADIX / 2];
  const Term first = z[0];
  UNROLL for (int r = 1; r <= radix / 2; r++) {
    sums[r - 1] = plus(z[r], z[radix - r]), differences[r - 1] = over_i(minus(z[radix - r], z[r]));
    z[0] = plus(z[0], sums[r - 1]);
  }
  UNROLL for (int k = 1; k <= radix / 2; k++) {
    Term even = first, odd = term_of(0, 0);
    UNROLL for (int r = 1; r <= radix / 2; r++) {
      const int power = r * k % radix;
      const T w = roots[LESSER(power, radix - power) * step];
      even = plus_scaled(even, sums[r - 1], w.x);
      odd = plus_scaled(odd, differences[r - 1], 2 * power < radix ? w.y : -w.y);
    }
    z[k] = plus(even, odd), z[radix - k] = minus(even, odd);
  }
}

// A transform of `radix` terms that lie `span` apart from `within` on, and the twiddling of its results.
INLINE void butterfly(Term *z, const int radix, global const T *roots, const int length, const int span,
                      const int within) {
  if (radix == 2) butterfly2(z);
  else if (radix == 4) butterfly4(z);
  else if (radix == 8) butterfly8(z);
  else odd_butterfly(z, radix, roots, length / radix);
  global const T *twiddles = roots + (3 * length - radix * span + within);
  if (within) UNROLL for (int r = 1; r < radix; r++) z[r] = times(z[r], twiddles[(r - 1) * span]);
}

// Run STAGE with the radix as a constant. Large radices need many registers, so only some programs have them.
#define CASE(radix) case radix: STAGE(radix); break;
#if MOST_RADIX == 8
#define WITH_RADIX(radix) switch (radix) { CASE(2) CASE(4) CASE(8) }
#else
#define WITH_RADIX(radix) switch (radix) { CASE(2) CASE(3) CASE(4) CASE(5) CASE(7) CASE(8) CASE(11) CASE(13) }
#endif

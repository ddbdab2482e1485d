// A work-group transforms `group_lines` lines in local memory. The first stage reads the input and the
// last one writes the output, so a pass moves each term once in each direction.
//
// Working out places takes more instructions than the transform does. So a large job has a program of its own,
// in which FIX_SIZES makes constants of the sizes that places depend on.
#ifdef FIX_SIZES
#define IS_FIXED 1
#define LOOP UNROLL
#else
#define FIX_SIZES
#define IS_FIXED 0
#define LOOP ROLLED
#endif

// Folding high bits into low ones spreads any power-of-two stride over the banks.
INLINE int banked(const int at) {
  return at ^ (sizeof(T) == 16 ? (at >> 3 ^ at >> 6 ^ at >> 9) & 7 : (at >> 4 ^ at >> 8) & 15);
}

// Where the stages leave result k: at k with its digits reversed.
INLINE int place_of(PARAMETERS, uint k) {
  if (!IS_FIXED) return roots[s.length + k].x;
  int place = 0;
  UNROLL for (int stage = 0; stage < 8; stage++) {
    const uint radix = (uchar)(s.radices >> 8 * stage);
    if (radix) place = place * radix + k % radix, k /= radix;
  }
  return place;
}

#define EACH_TERM UNROLL for (int r = 0; r < radix; r++)
// Where sizes are powers of two, `at` and `r * span` have no bits in common, and most of the folding is done once.
#define SLOT work[IS_FIXED && MOST_RADIX == 8 ? banked(at) ^ banked(r * span) : banked(at + r * span)]

// `blocks` independent transforms of `extent` terms each are left in every line.
INLINE void stage(PARAMETERS, local T *work, const int group, const int id, const int radix, const int blocks,
                  const int extent) {
  const int span = extent / radix, is_first = blocks == 1, is_last = span == 1, count = blocks * span;
  const int line_bits = 31 - clz(s.group_lines), item_bits = 31 - clz(GROUP_SIZE) - line_bits;
  const int across = is_last ? s.writes_across : s.reads_across;
  const int own = across ? id & (s.group_lines - 1) : id >> item_bits;
  const int item = (across ? id >> line_bits : id) & ((1 << item_bits) - 1), number = group * s.group_lines + own;
  if (number >= s.lines) return;
  const Line line = line_at(s, number);
  const float per_span = 1.0f / span;
  LOOP for (int first = 0; first < count; first += 1 << item_bits) {
    const int j = first + item;
    if (j >= count) continue;
    const int block = IS_FIXED ? (uint)j / span : (int)((j + 0.5f) * per_span), within = j - block * span;
    // The last stage goes in the order of its results, so that neighbours write to neighbouring addresses.
    const int at = own * s.length + (is_last ? place_of(ARGUMENTS, j) : block * extent + within);
    T values[MOST_RADIX];
    if (!is_first) EACH_TERM values[r] = SLOT;
    else if (reads_plainly(s)) EACH_TERM values[r] = load_plain(ARGUMENTS, line, j + r * span);
    else if (reads_reals(s)) EACH_TERM values[r] = load_real(ARGUMENTS, line, j + r * span);
    else EACH_TERM values[r] = load(ARGUMENTS, line, j + r * span);
    Term z[MOST_RADIX];
    EACH_TERM z[r] = term_of(values[r].x, values[r].y);
    butterfly(z, radix, roots, s.length, span, within);
    EACH_TERM values[r] = (T)(z[r].x, z[r].y);
    if (!is_last) EACH_TERM SLOT = values[r];
    else if (writes_plainly(s)) EACH_TERM store_plain(ARGUMENTS, line, j + r * count, values[r]);
    else EACH_TERM store(ARGUMENTS, line, j + r * count, values[r]);
  }
}

#define STAGE(radix) stage(ARGUMENTS, work, group, id, radix, blocks, extent); return extent / radix

// Returns the next stage's extent. Without an optimiser, inlining all this would overflow a CPU driver's stack.
#ifdef __OPTIMIZE__
INLINE
#else
static
#endif
int any_stage(PARAMETERS, local T *work, const int group, const int id, const int radix, const int blocks,
              const int extent) {
  WITH_RADIX(radix)
  return 0;
}

#define NEXT_STAGE(radix) \
  extent = any_stage(ARGUMENTS, work, get_group_id(0), get_local_id(0), radix, blocks, extent); \
  blocks *= radix; \
  LOCAL_BARRIER;

KERNEL void fft(POINTERS(restrict), const Sizes given) {
  local T work[CAPACITY];
  Sizes s = given;
  FIX_SIZES
  int blocks = 1, extent = s.length;
#if IS_FIXED
  STAGES
#else
  ROLLED for (ulong radices = s.radices; radices; radices >>= 8) { NEXT_STAGE((uchar)radices) }
#endif
}

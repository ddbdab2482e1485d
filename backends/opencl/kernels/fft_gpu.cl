// A work-group transforms `group_lines` lines in local memory. The first stage reads the input and the
// last one writes the output, so a pass moves each term once in each direction.

// Folding high bits into low ones spreads any power-of-two stride over the banks.
INLINE int banked(const int at) {
  return at ^ (sizeof(T) == 16 ? (at >> 3 ^ at >> 6 ^ at >> 9) & 7 : (at >> 4 ^ at >> 8) & 15);
}

#define EACH_TERM UNROLL for (int r = 0; r < radix; r++)

// `blocks` independent transforms of `extent` terms each are left in every line.
INLINE void stage(PARAMETERS, local T *work, const int group, const int id, const int radix, const int blocks,
                  const int extent) {
  const int span = extent / radix, is_first = blocks == 1, is_last = span == 1, count = blocks * span;
  const int line_bits = 31 - clz(s.group_lines), item_bits = 31 - clz(GROUP_SIZE) - line_bits;
  const int across = is_last ? s.writes_across : s.reads_across;
  const int own = across ? id & (s.group_lines - 1) : id >> item_bits;
  const int number = group * s.group_lines + own;
  if (number >= s.lines) return;
  const Line line = line_at(s, number);
  const float per_span = 1.0f / span;
  ROLLED for (int j = across ? id >> line_bits : id & ((1 << item_bits) - 1); j < count; j += 1 << item_bits) {
    const int block = (int)((j + 0.5f) * per_span), within = j - block * span;
    // The last stage goes in the order of its results, so that neighbours write to neighbouring addresses.
    const int at = own * s.length + (is_last ? (int)roots[s.length + j].x : block * extent + within);
    T values[MOST_RADIX];
    if (!is_first) EACH_TERM values[r] = work[banked(at + r * span)];
    else if (reads_plainly(s)) EACH_TERM values[r] = load_plain(ARGUMENTS, line, j + r * span);
    else if (reads_reals(s)) EACH_TERM values[r] = load_real(ARGUMENTS, line, j + r * span);
    else EACH_TERM values[r] = load(ARGUMENTS, line, j + r * span);
    Term z[MOST_RADIX];
    EACH_TERM z[r] = term_of(values[r].x, values[r].y);
    butterfly(z, radix, roots, s.length, within * blocks);
    EACH_TERM values[r] = (T)(z[r].x, z[r].y);
    if (!is_last) EACH_TERM work[banked(at + r * span)] = values[r];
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

KERNEL void fft(POINTERS(restrict), const Sizes s) {
  local T work[CAPACITY];
  int blocks = 1, extent = s.length;
  ROLLED for (ulong radices = s.radices; radices; radices >>= 8) {
    extent = any_stage(ARGUMENTS, work, get_group_id(0), get_local_id(0), (uchar)radices, blocks, extent);
    blocks *= (uchar)radices;
    LOCAL_BARRIER;
  }
}

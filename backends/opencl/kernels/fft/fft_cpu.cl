// A worker gathers LANES lines into the lanes of vectors, transforms them together, and scatters the results.
// Where lines lie side by side, it moves several such sets at once, so as to use more of each page that it visits.

typedef union { Term term; R parts[2][LANES]; } Slot;

INLINE void stage(Slot *work, global const T *roots, const int radix, const int blocks, const int extent) {
  const int span = extent / radix;
  for (int block = 0; block < blocks; block++) {
    ROLLED for (int within = 0; within < span; within++) {
      Slot *first = work + block * extent + within;
      Term z[MOST_RADIX];
      UNROLL for (int r = 0; r < radix; r++) z[r] = first[r * span].term;
      butterfly(z, radix, roots, blocks * extent, span, within);
      UNROLL for (int r = 0; r < radix; r++) first[r * span].term = z[r];
    }
  }
}

#define STAGE(radix) stage(work + set * pitch, roots, radix, blocks, extent); blocks *= radix, extent /= radix
#define MOST_SETS 8

#define GATHER(loader) \
  for (int j = 0; j < s.length; j++) \
    for (int set = 0; set < sets; set++) \
      for (int lane = 0; lane < LANES; lane++) { \
        const T z = loader(ARGUMENTS, lines[set][lane], j); \
        work[set * pitch + j].parts[0][lane] = z.x, work[set * pitch + j].parts[1][lane] = z.y; \
      }

#define SCATTER(storer) \
  for (int k = 0; k < s.length && k * s.done.value < s.kept; k++) { \
    const Slot *slot = work + (int)roots[s.length + k].x; \
    for (int set = 0; set < sets; set++, slot += pitch) \
      for (int lane = 0; lane < LANES; lane++) \
        storer(ARGUMENTS, lines[set][lane], k, (T)(slot->parts[0][lane], slot->parts[1][lane])); \
  }

KERNEL void fft(POINTERS(restrict), const Sizes s) {
  Slot work[CAPACITY + MOST_SETS];
  const int start = get_global_id(0) * s.group_lines, stop = LESSER(start + s.group_lines, s.lines);
  const int most_sets = s.reads_across | s.writes_across ? LESSER(CAPACITY / s.length, MOST_SETS) : 1;
  const int pitch = s.length + 1;  // off the powers of two, which collide in the caches
  for (int first = start; first < stop; first += most_sets * LANES) {
    const int sets = LESSER(most_sets, (stop - first + LANES - 1) / LANES);
    Line lines[MOST_SETS][LANES];  // spare lanes repeat the last line
    for (int i = 0; i < sets * LANES; i++) lines[i / LANES][i % LANES] = line_at(s, LESSER(first + i, stop - 1));
    if (reads_plainly(s)) GATHER(load_plain)
    else if (reads_reals(s)) GATHER(load_real)
    else GATHER(load)
    for (int set = 0; set < sets; set++) {
      int blocks = 1, extent = s.length;
      for (ulong radices = s.radices; radices; radices >>= 8) WITH_RADIX((uchar)radices)
    }
    if (writes_plainly(s)) SCATTER(store_plain)
    else SCATTER(store)
  }
}

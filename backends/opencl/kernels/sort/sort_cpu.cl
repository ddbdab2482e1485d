// A stable sort on a CPU. A long span of a row is dealt into bins by the leading bits in which its keys differ,
// which leaves shorter spans. Those of up to LEAF values are sorted eight at a time, one in each lane of a vector.
// Spans that hold none of the `exact` places stay as they are, which gives a partition. If those places are few,
// the first deal is a split into three bins, of which the middle one is small and very likely has them.
typedef struct { int offset, rows, length, rows_each, chunks, phase, keeps_order, first_exact, stop_exact; } Sizes;
enum { WHOLE_ROWS, COUNT, MOVE, FINISH };  // the phases in which workers with a chunk each share a row's first deal

#define FUNCTION static __attribute__((noinline))  // one copy compiles sooner
#define VECTORS _Pragma("clang loop vectorize(assume_safety) interleave_count(1) unroll(disable)")
#define BINS (1 << BIN_BITS)
#define LEAF_BITS 10
#define LEAF (1 << LEAF_BITS)
#define LANES 8
#define BLOCK 256
#define SWAP(Type, a, b) do { const Type first = a; a = b, b = first; } while (0)
// Many machines keep a load from overtaking a store to an unknown address, so several loads come before their stores.
#define BATCH 4
#define IN_BATCH(e) UNROLL for (int e = 0; e < BATCH; e++)

// A span goes from the source to the result, and then to and fro between that and the spare.
enum { RESULT, SPARE, SOURCE };
typedef struct { int start, length, holder; } Span;
typedef struct {
  global K *values[3];
  global int *order[2];
  global Span *top;  // of a stack of the spans that wait, each of more than FEW values
  Sizes s;
  Order o;
} Work;

// Maps keys to a few bits, keeping their order. A split gives 0 below `low`, 2 above `high`, and else 1.
typedef struct { K low, high; int shift; } Scale;
#define SPLIT -1
#define LEAST_SPLIT (2 * LEAF)
#define MOST_SAMPLED 1024

// NaN counts as just above the greatest number, so as not to stretch the scale.
FUNCTION Scale scale_of(global const K *values, const int count, const int bits, const Order o) {
  K low = LAST_KEY, high = 0, above = 0;
  VECTORS for (int i = 0; i < count; i++) {
    const K key = key_of(values[i], o);
    low = LESSER(low, key), high = GREATER(high, key), above = GREATER(above, key + 1);
  }
  high = GREATER(low, LESSER(high, above));
  const Scale c = {low, high, GREATER((int)(8 * sizeof(K) - clz(high - low)) - bits, 0)};
  return c;
}

FUNCTION void apply_scale(global const K *values, const int count, const Scale c, const Order o, uint *results) {
  VECTORS for (int i = 0; i < count; i++) {
    const K key = key_of(values[i], o);
    results[i] = (LESSER(GREATER(key, c.low), c.high) - c.low) >> c.shift;
  }
}

// Where in its row each value of a span first lay.
FUNCTION void read_positions(const Work *w, const Span span, int *positions) {
  const int first = span.start % w->s.length;
  if (span.holder == SOURCE) VECTORS for (int i = 0; i < span.length; i++) positions[i] = first + i;
  else VECTORS for (int i = 0; i < span.length; i++) positions[i] = w->order[span.holder][span.start + i];
}

INLINE int next_holder(const Span span) { return span.holder == RESULT ? SPARE : RESULT; }

#define SCATTER(Type, to, places, from, count)                                         \
  ROLLED for (ptrdiff_t first = 0; first + BATCH <= (count); first += BATCH) {         \
    int place[BATCH];                                                                  \
    Type item[BATCH];                                                                  \
    IN_BATCH(e) place[e] = (places)[first + e], item[e] = (from)[first + e];           \
    IN_BATCH(e) (to)[place[e]] = item[e];                                              \
  }                                                                                    \
  ROLLED for (int i = (count) / BATCH * BATCH; i < (count); i++) (to)[(places)[i]] = (from)[i];

FUNCTION void move_block(const Work *w, const Span block, const int *places) {
  global K *values = w->values[next_holder(block)], *from = w->values[block.holder] + block.start;
  SCATTER(K, values, places, from, block.length)
  if (!w->s.keeps_order) return;
  global int *order = w->order[next_holder(block)];
  int positions[BLOCK];
  read_positions(w, block, positions);
  SCATTER(int, order, places, positions, block.length)
}

// The key that has `rank` others before it. It is found bit by bit, in loops that vectorise.
FUNCTION K key_of_rank(const K *keys, const int count, const int rank) {
  K found = 0;
  for (K bit = TOP_BIT; bit; bit >>= 1) {
    K below = 0;
    VECTORS for (int i = 0; i < count; i++) below += keys[i] < (found | bit);
    if (below <= rank) found |= bit;
  }
  return found;
}

INLINE bool suits_a_split(const Sizes s) { return s.length >= LEAST_SPLIT && s.stop_exact - s.first_exact <= s.length / 8; }

// The bounds come from a sample of the row, some 2.5 standard deviations to each side of the exact places.
FUNCTION Scale split_of(const Work *w, const int row) {
  global const K *values = w->values[SOURCE] + row * w->s.length;
  const int count = LESSER(w->s.length / 32, MOST_SAMPLED), gap = w->s.length / count;
  K keys[MOST_SAMPLED];
  ROLLED for (int i = 0; i < count; i++) keys[i] = key_of(values[i * gap + (i * 0x9e3779b9u >> 8) % gap], w->o);
  const int margin = 1 + 1.25f * sqrt((float)count);
  const int first = (long)w->s.first_exact * count / w->s.length - margin;
  const int last = (long)w->s.stop_exact * count / w->s.length + margin;
  const K low = first < 0 ? 0 : key_of_rank(keys, count, first);
  const Scale c = {low, last < count ? key_of_rank(keys, count, last) : LAST_KEY, SPLIT};
  return c;
}

#define LOWER(word) (int)((word) & 0xffff)
#define UPPER(word) (int)((word) >> 16)

// With three bins, places come from sums in registers, and are found only if they are `needed`.
INLINE void place_in_three(global const K *from, const int count, const Scale c, const Order o, int *cursors, int *places,
                           const int needed) {
  const K low = c.low, high = c.high;
  uint marks[BLOCK], before[BLOCK], sum = 0;  // the lower half counts the values below, and the upper one those above
  VECTORS for (ptrdiff_t i = 0; i < count; i++) {
    const K key = key_of(from[i], o);
    marks[i] = (key < low) | (key > high) << 16;
  }
  VECTORS for (ptrdiff_t i = 0; i < count; i++) sum += marks[i];
  const int below = cursors[0], between = cursors[1], above = cursors[2];
  cursors[0] += LOWER(sum), cursors[1] += count - LOWER(sum) - UPPER(sum), cursors[2] += UPPER(sum);
  if (!needed) return;
  sum = 0;
  _Pragma("unroll 4") for (ptrdiff_t i = 0; i < count; i++) before[i] = sum, sum += marks[i];
  VECTORS for (int i = 0; i < count; i++) {
    const int if_below = below + LOWER(before[i]), if_above = above + UPPER(before[i]);
    const int otherwise = between + i - LOWER(before[i]) - UPPER(before[i]);
    places[i] = otherwise + (-LOWER(marks[i]) & (if_below - otherwise)) + (-UPPER(marks[i]) & (if_above - otherwise));
  }
}

// Cursor BINS is for padding.
INLINE void place_in_bins(global const K *from, const int count, const Scale c, const Order o, int *cursors, int *places) {
  uint bins[BLOCK + BATCH];
  apply_scale(from, count, c, o, bins);
  IN_BATCH(e) bins[count + e] = BINS;
  ROLLED for (int first = 0; first < count; first += BATCH) {
    uint bin[BATCH];
    IN_BATCH(e) bin[e] = bins[first + e];
    IN_BATCH(e) places[first + e] = cursors[bin[e]]++;
  }
}

// Each value advances the cursor of its bin, and if asked moves to where that stood.
FUNCTION void advance(const Work *w, const Span span, const Scale c, int *cursors, const int moves) {
  for (int done = 0; done < span.length; done += BLOCK) {
    const Span block = {span.start + done, LESSER(BLOCK, span.length - done), span.holder};
    global const K *from = w->values[block.holder] + block.start;
    int places[BLOCK];
    if (c.shift == SPLIT) place_in_three(from, block.length, c, w->o, cursors, places, moves);
    else place_in_bins(from, block.length, c, w->o, cursors, places);
    if (moves) move_block(w, block, places);
  }
}

// From the source, only whole rows come here.
FUNCTION void copy_to_result(const Work *w, const Span span) {
  if (span.holder == RESULT) return;
  global K *values = w->values[RESULT], *from = w->values[span.holder];
  global int *order = w->order[RESULT], *spare_order = w->order[SPARE];
  VECTORS for (int i = span.start; i < span.start + span.length; i++) values[i] = from[i];
  if (w->s.keeps_order)
    VECTORS for (int i = 0; i < span.length; i++) order[span.start + i] = span.holder == SOURCE ? i : spare_order[span.start + i];
}

// Leave a span for later, or sort it now by insertion if it has few values.
FUNCTION void submit(Work *w, const Span span) {
  if (span.length > FEW) {
    *w->top++ = span;
    return;
  }
  copy_to_result(w, span);
  global K *values = w->values[RESULT];
  global int *order = w->order[RESULT];
  for (int last = span.start + 1; last < span.start + span.length; last++)
    for (int i = last; i > span.start && key_of(values[i], w->o) < key_of(values[i - 1], w->o); i--) {
      SWAP(K, values[i], values[i - 1]);
      if (w->s.keeps_order) SWAP(int, order[i], order[i - 1]);
    }
}

// Submit bins that follow each other from `start`, together as long as they fit a leaf.
FUNCTION void submit_bins(Work *w, const int start, const int *stops, const int bins, const int holder) {
  Span span = {start, 0, holder};
  for (int bin = 0; bin < bins; bin++) {
    if (stops[bin] - span.start > LEAF) submit(w, span), span.start += span.length;
    span.length = stops[bin] - span.start;
  }
  submit(w, span);
}

INLINE void deal(Work *w, const Span span, int *cursors) {
  const int bits = LESSER(BIN_BITS, 32 - (int)clz(span.length) - 4);
  const bool splits = span.holder == SOURCE && suits_a_split(w->s);
  const Scale c = splits ? split_of(w, span.start / w->s.length)
                         : scale_of(w->values[span.holder] + span.start, span.length, bits, w->o);
  if (!splits && c.low == c.high) {
    copy_to_result(w, span);
    return;
  }
  const int bins = splits ? 3 : ((c.high - c.low) >> c.shift) + 1;
  for (int bin = 0; bin < bins; bin++) cursors[bin] = 0;
  advance(w, span, c, cursors, false);
  for (int bin = 0, place = span.start; bin < bins; bin++) {
    const int count = cursors[bin];
    cursors[bin] = place, place += count;
  }
  advance(w, span, c, cursors, true);
  submit_bins(w, span.start, cursors, bins, next_holder(span));
}

INLINE void exchange(uint8 *v, const int mask) {
  UNROLL for (int e = 0; e < 8; e++) {
    const uint8 a = v[e], b = v[e ^ mask];
    if (e < (e ^ mask)) v[e] = LESSER(a, b), v[e ^ mask] = GREATER(a, b);
  }
}

// A bitonic network on words that are padded to `width`. Eight at a time go through three of its steps in registers.
INLINE void sort_lanes(uint8 *words, const int length, const int width) {
  for (int size = 8; size <= width; size *= 2)
    for (int reach = size; reach > 1; reach /= 8) {
      const int step = GREATER(reach / 8, 1), mirror = reach == size ? step - 1 : 0;
      for (int group = 0, i = 0; i < length; group++, i = group + 7 * (group & -step)) {
        uint8 v[8], *lower = words + i, *upper = words + (i ^ mirror);
        UNROLL for (int e = 0; e < 8; e++) v[e] = (e < 4 ? lower : upper)[e * step];
        if (size == 8) exchange(v, 1), exchange(v, 3), exchange(v, 1);
        if (reach == size) exchange(v, 7);
        else exchange(v, 4);
        exchange(v, 2), exchange(v, 1);
        UNROLL for (int e = 0; e < 8; e++) (e < 4 ? lower : upper)[e * step] = v[e];
      }
    }
}

// A word stands for each value: its scaled key, and then its place. Those that a scale left tied are submitted again.
FUNCTION void sort_leaves(Work *w, const Span *leaves, const int count) {
  union { uint8 vectors[LEAF]; uint lanes[LEAF][LANES]; } words;
  uint own[LEAF];
  K held[LEAF];
  int positions[LEAF], is_rough[LANES], longest = 0, width = 8;
  for (int lane = 0; lane < count; lane++) longest = GREATER(longest, leaves[lane].length);
  while (width < longest) width *= 2;
  for (int i = 0; i < width; i++) words.vectors[i] = UINT_MAX;
  for (int lane = 0; lane < count; lane++) {
    const Span leaf = leaves[lane];
    global const K *from = w->values[leaf.holder] + leaf.start;
    const Scale c = scale_of(from, leaf.length, 32 - LEAF_BITS, w->o);
    apply_scale(from, leaf.length, c, w->o, own);
    for (int i = 0; i < leaf.length; i++) words.lanes[i][lane] = own[i] << LEAF_BITS | i;
    is_rough[lane] = c.shift > 0;
  }
  sort_lanes(words.vectors, longest, width);
  for (int lane = 0; lane < count; lane++) {
    const Span leaf = leaves[lane];
    global K *values = w->values[RESULT] + leaf.start, *from = w->values[leaf.holder] + leaf.start;
    VECTORS for (int i = 0; i < leaf.length; i++) held[i] = from[i];
    for (int i = 0; i < leaf.length; i++) values[i] = held[(own[i] = words.lanes[i][lane]) % LEAF];
    if (w->s.keeps_order) {
      global int *order = w->order[RESULT] + leaf.start;
      read_positions(w, leaf, positions);
      for (int i = 0; i < leaf.length; i++) order[i] = positions[own[i] % LEAF];
    }
    for (int i = 1; is_rough[lane] && i < leaf.length; i++) {
      if ((own[i] ^ own[i - 1]) >= LEAF) continue;
      Span tied = {leaf.start + i - 1, 1, RESULT};
      for (; i < leaf.length && (own[i] ^ own[i - 1]) < LEAF; i++) tied.length++;
      submit(w, tied);
    }
  }
}

// Sort the spans that wait above `bottom`, and the rows from `row` to `stop`.
FUNCTION void sort_spans(Work *w, global const Span *bottom, int row, const int stop, int *cursors) {
  Span leaves[LANES];
  for (int count = 0; count || w->top > bottom || row < stop;) {
    if (count == LANES || (w->top == bottom && row == stop)) {
      sort_leaves(w, leaves, count), count = 0;
      continue;
    }
    Span span = {row * w->s.length, w->s.length, SOURCE};
    if (w->top > bottom) span = *--w->top;
    else row++;
    const int first = span.start % w->s.length;
    if (first >= w->s.stop_exact || first + span.length <= w->s.first_exact) copy_to_result(w, span);
    else if (span.length > LEAF) deal(w, span, cursors);
    else leaves[count++] = span;
  }
}

// Workers that share a row take the same sample of it. The first and the last bin get what lies beyond that.
INLINE Scale sampled_scale(const Work *w, const int row, global K *sample) {
  if (suits_a_split(w->s)) return split_of(w, row);
  global const K *values = w->values[SOURCE] + row * w->s.length;
  ROLLED for (long i = 0; i < BLOCK; i++) sample[i] = values[i * (w->s.length - 1) / (BLOCK - 1)];
  return scale_of(sample, BLOCK, BIN_BITS, w->o);
}

// One phase of a row's first deal. The last leaves spans waiting, and returns the bottom of their stack.
INLINE global Span *share_deal(Work *w, const int row, const long chunk, global int *counts, global Span *stacks, int *cursors) {
  const Sizes s = w->s;
  const int start = row * s.length, first = s.length * chunk / s.chunks;
  const Span own = {start + first, s.length * (chunk + 1) / s.chunks - first, SOURCE};
  int stops[BINS], first_bin = 0, stop_bin = 0;  // a worker finishes the bins that start within its chunk
  for (int bin = 0; bin < BINS; bin++) stops[bin] = cursors[bin] = 0;
  if (s.phase != COUNT) {
    for (int other = 0; other < s.chunks; other++)
      VECTORS for (int bin = 0; bin < BINS; bin++) {
        const int count = counts[other * BINS + bin];
        stops[bin] += count, cursors[bin] += other < chunk ? count : 0;
      }
    for (int bin = 0, place = start; bin < BINS; bin++) {
      first_bin += place < own.start, stop_bin += place < own.start + own.length;
      cursors[bin] += place;
      stops[bin] = place += stops[bin];
    }
  }
  if (s.phase != FINISH) {
    advance(w, own, sampled_scale(w, row, w->values[SPARE] + own.start), cursors, s.phase == MOVE);
    if (s.phase == COUNT) VECTORS for (int bin = 0; bin < BINS; bin++) counts[chunk * BINS + bin] = cursors[bin];
    return w->top;
  }
  const int from = first_bin ? stops[first_bin - 1] : start;
  global Span *bottom = w->top = stacks + from / FEW;
  submit_bins(w, from, stops + first_bin, stop_bin - first_bin, RESULT);
  return bottom;
}

// Some drivers copy a function into each of its callers, so the large ones are called in one place.
KERNEL void sort_cpu(global K *source, global K *values, global int *order, global K *spare, global int *spare_order,
                     global Span *stacks, global int *counts, const Sizes s, const Order o) {
  const int worker = get_global_id(0), row = worker / s.chunks * s.rows_each;
  Work w = {{values, spare, source + s.offset}, {order, spare_order}, stacks + row * s.length / FEW, s, o};
  int cursors[BINS + 1];
  cursors[BINS] = 0;
  global Span *bottom = w.top;
  if (s.phase != WHOLE_ROWS) bottom = share_deal(&w, row, worker % s.chunks, counts + row * s.chunks * BINS, stacks, cursors);
  sort_spans(&w, bottom, row, s.phase == WHOLE_ROWS ? LESSER(row + s.rows_each, s.rows) : row, cursors);
}

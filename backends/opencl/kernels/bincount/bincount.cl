// Each work-group gives the totals of one chunk in up to BINS of the bins.
#define EACH_BIN(b) for (int b = id; b < s.bins; b += GROUP_SIZE)
#define TILE (GROUP_SIZE * EACH)
#define WORDS ((TILE + 31) / 32)
#define LOWEST_BIT(bits) (31 - clz((bits) & -(bits)))

KERNEL void bincount(global const I *numbers, PARAMETERS, const Sizes all) {
  const int readings = (all.bins + BINS - 1) / BINS, chunk = get_group_id(0) / readings;
  const int id = get_local_id(0), skipped = get_group_id(0) % readings * BINS;
  Sizes s = all;
  s.first_bin += skipped, s.bins = LESSER(all.bins - skipped, BINS);
  const int start = chunk * s.chunk_length, stop = start + LESSER(s.chunk_length, s.count - start);
  numbers += s.numbers;
  global T *totals = TOTALS + chunk * all.bins + skipped;

#if GROUP_SIZE == 1
  local T sums[BINS + 1];
  for (int b = 0; b <= s.bins; b++) sums[b] = EMPTY_SUM;
  for (int i = start; i < stop; i++) sums[bin_of(numbers[i], s)] += WEIGHT(i);
  EACH_BIN(b) totals[b] = sums[b];

#elif !IS_WEIGHTED
  local int counts[BINS];
  EACH_BIN(b) counts[b] = 0;
  LOCAL_BARRIER;
  for (int first = start + id; first < stop; first += TILE) {
    int own[EACH];
    UNROLL for (int e = 0; e < EACH; e++) own[e] = bin_of(numbers[LESSER(first + e * GROUP_SIZE, stop - 1)], s);
    UNROLL for (int e = 0; e < EACH; e++)
      if (own[e] < s.bins && first + e * GROUP_SIZE < stop) atomic_inc(&counts[own[e]]);
  }
  LOCAL_BARRIER;
  EACH_BIN(b) totals[b] = counts[b];

#else
  // Atomic additions of floats would round differently on every run. So each bin has one work-item as its owner.
  // An element of a tile only sets its own bit in the owner's words, who adds the weights in the order of the bits.
  // Few bins have several copies, so that all work-items have some to add.
  const int copies = GREATER(GROUP_SIZE / s.bins, 1), copy = id % copies * s.bins;
  local T staged[TILE], sums[BINS];
  local ushort staged_bins[TILE];
  local uint members[WORDS * GROUP_SIZE];
  for (int b = id; b < BINS; b += GROUP_SIZE) sums[b] = EMPTY_SUM;
  UNROLL for (int w = 0; w < WORDS; w++) members[w * GROUP_SIZE + id] = 0;
  I given[EACH];
  T terms[EACH];
#define LOAD(skipped) \
  UNROLL for (int e = 0; e < EACH; e++) { \
    const int i = tile + LESSER(skipped + e * GROUP_SIZE + id, stop - 1 - tile); \
    given[e] = numbers[i], terms[e] = WEIGHT(i); \
  }
  int tile = start;
  LOAD(0)
  LOCAL_BARRIER;
  for (; tile < stop; tile += TILE) {
    UNROLL for (int e = 0; e < EACH; e++) {
      const uint k = e * GROUP_SIZE + id, bin = bin_of(given[e], s);
      staged[k] = terms[e], staged_bins[k] = copy + bin;
      if (bin < s.bins && k < stop - tile)
        atomic_or(&members[k / 32 * GROUP_SIZE + (copy + bin) % GROUP_SIZE], 1u << k % 32);
    }
    LOAD(TILE)
    LOCAL_BARRIER;
    uint words = 0, bits = 0;
    UNROLL for (int w = 0; w < WORDS; w++) words |= (uint)(members[w * GROUP_SIZE + id] != 0) << w;
    T sum = EMPTY_SUM;  // of the latest terms, which are all for one bin
    int bin = id;
    for (int w = 0; words | bits; bits &= bits - 1) {
      if (!bits) {
        w = LOWEST_BIT(words), words &= words - 1;
        bits = members[w * GROUP_SIZE + id], members[w * GROUP_SIZE + id] = 0;
      }
      const int k = 32 * w + LOWEST_BIT(bits);
      if (staged_bins[k] != bin) sums[bin] += sum, sum = EMPTY_SUM, bin = staged_bins[k];
      sum += staged[k];
    }
    sums[bin] += sum;
    LOCAL_BARRIER;
  }
  EACH_BIN(b) {
    T sum = sums[b];
    for (int k = 1; k < copies; k++) sum += sums[k * s.bins + b];
    totals[b] = sum;
  }
#endif
}

// Each work-group gives the totals of one chunk in up to BINS of the bins.
#define EACH_BIN(b) for (int b = id; b < s.bins; b += GROUP_SIZE)
#define TILE (GROUP_SIZE * EACH)
#define WORDS ((TILE + 31) / 32)

KERNEL void bincount(global const I *numbers, global const T *weights, global T *all_totals, const Sizes all) {
  const int readings = (all.bins + BINS - 1) / BINS, chunk = get_group_id(0) / readings;
  const int id = get_local_id(0), skipped = get_group_id(0) % readings * BINS;
  Sizes s = all;
  s.first_bin += skipped, s.bins = LESSER(all.bins - skipped, BINS);
  const int start = chunk * s.chunk_length, stop = start + LESSER(s.chunk_length, s.count - start);
  numbers += s.numbers, weights += s.weights;
  global T *totals = all_totals + chunk * all.bins + skipped;

#if GROUP_SIZE == 1
  local T sums[BINS + 1];
  for (int b = 0; b <= s.bins; b++) sums[b] = EMPTY_SUM;
  for (int i = start; i < stop; i++) sums[bin_of(numbers[i], s)] += IS_WEIGHTED ? WEIGHT(i) : 1;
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
  // Atomic additions of floats would round differently on every run. So each element of a tile only sets
  // its own bit in its bin's words, and one work-item for each bin adds the weights in the order of the bits.
  local T staged[TILE], sums[BINS];
  local uint members[WORDS * BINS];
  EACH_BIN(b) sums[b] = EMPTY_SUM;
  for (int k = id; k < WORDS * BINS; k += GROUP_SIZE) members[k] = 0;
  LOCAL_BARRIER;
  for (int tile = start; tile < stop; tile += TILE) {
    int own[EACH];
    UNROLL for (int e = 0; e < EACH; e++) {
      const int k = e * GROUP_SIZE + id, i = LESSER(tile + k, stop - 1);
      own[e] = bin_of(numbers[i], s), staged[k] = WEIGHT(i);
    }
    UNROLL for (int e = 0; e < EACH; e++) {
      const int k = e * GROUP_SIZE + id;
      if (own[e] < s.bins && tile + k < stop) atomic_or(&members[k / 32 * BINS + own[e]], 1u << k % 32);
    }
    LOCAL_BARRIER;
    EACH_BIN(b) {
      T sum = EMPTY_SUM;
      for (int w = 0; w < WORDS; w++) {
        for (uint bits = members[w * BINS + b]; bits; bits &= bits - 1) sum += staged[32 * w + 31 - clz(bits & -bits)];
        members[w * BINS + b] = 0;
      }
      sums[b] += sum;
    }
    LOCAL_BARRIER;
  }
  EACH_BIN(b) totals[b] = sums[b];
#endif
}

// Counts, and sums of integers, which are the same in any order.
KERNEL void bincount(global const I *numbers, PARAMETERS, const Sizes s) {
  global T *totals = TOTALS;
  if (s.step == PREPARE) {
    EACH_BIN(b) totals[b] = 0;
    return;
  }
  const int start = CHUNK_START, stop = start + CHUNK_LENGTH;
  numbers += s.numbers;
  Run run = {0, 0};
  for (int first = start + get_local_id(0); first < stop; first += GROUP_SIZE * EACH) {
    int own[EACH];
    T terms[EACH];
    UNROLL for (int e = 0; e < EACH; e++) {
      const int i = LESSER(first + e * GROUP_SIZE, stop - 1);
      own[e] = bin_of(numbers[i], s), terms[e] = WEIGHT(i);
    }
    UNROLL for (int e = 0; e < EACH; e++)
      if (own[e] < s.bins && first + e * GROUP_SIZE < stop) run = extended(totals, run, own[e], terms[e]);
  }
  flush(totals, run);
}

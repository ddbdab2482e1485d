// Totals in many bins, by one work-item.
KERNEL void bincount(global const I *numbers, global const T *weights, global T *totals, const Sizes s) {
  numbers += s.numbers, weights += s.weights, totals += s.totals;
  for (int b = 0; b < s.bins; b++) totals[b] = EMPTY_SUM;
  for (int i = 0; i < s.count; i++) {
    const int bin = bin_of(numbers[i], s);
    if (bin < s.bins) totals[bin] += IS_WEIGHTED ? WEIGHT(i) : 1;
  }
}

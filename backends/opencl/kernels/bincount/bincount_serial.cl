// Totals in many bins, by one work-item.
KERNEL void bincount(global const I *numbers, PARAMETERS, const Sizes s) {
  numbers += s.numbers;
  global T *totals = TOTALS;
  for (int b = 0; b < s.bins; b++) totals[b] = EMPTY_SUM;
  for (int i = 0; i < s.count; i++) {
    const int bin = bin_of(numbers[i], s);
    if (bin < s.bins) totals[bin] += WEIGHT(i);
  }
}

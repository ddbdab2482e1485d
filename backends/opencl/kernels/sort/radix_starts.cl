// Turns a row's counts into the place where each chunk's first value with each digit goes.
#define AT_ONCE 32  // a lone work-group is quick only with many loads under way

KERNEL void radix_starts(global int *counts, const Pass s) {
  local int totals[DIGITS], sections[DIGITS / SECTION];
  counts += get_group_id(0) * s.chunks * DIGITS;
  EACH_DIGIT(d) {
    int total = 0;
    for (int first = 0; first < s.chunks; first += AT_ONCE)
      UNROLL for (int c = 0; c < AT_ONCE; c++) total += first + c < s.chunks ? counts[(first + c) * DIGITS + d] : 0;
    totals[d] = total;
  }
  LOCAL_BARRIER;
  sum_sections(totals, sections);
  LOCAL_BARRIER;
  EACH_DIGIT(d) {
    int place = sum_below(totals, sections, d);
    for (int first = 0; first < s.chunks; first += AT_ONCE) {
      int own[AT_ONCE];
      UNROLL for (int c = 0; c < AT_ONCE; c++) own[c] = first + c < s.chunks ? counts[(first + c) * DIGITS + d] : 0;
      UNROLL for (int c = 0; c < AT_ONCE; c++) {
        if (first + c < s.chunks) counts[(first + c) * DIGITS + d] = place;
        place += own[c];
      }
    }
  }
}

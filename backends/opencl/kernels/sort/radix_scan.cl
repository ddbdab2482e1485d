// Adds to each chunk's counts those of the row's earlier chunks. A work-group has a few digits of one row, and its
// work-items share out the chunks.
#define LANES LESSER(GROUP_SIZE, SCANNED_DIGITS)
#define PARTS (GROUP_SIZE / LANES)
#define AT_ONCE 16  // so few work-groups are quick only with many loads under way

KERNEL void radix_scan(global int *counts, const Pass s) {
  local int totals[GROUP_SIZE];
  const int id = get_local_id(0), column = get_group_id(0) * LANES + id % LANES, share = (s.chunks + PARTS - 1) / PARTS;
  const int start = id / LANES * share, stop = LESSER(start + share, s.chunks);
  counts += column / DIGITS * s.chunks * DIGITS + column % DIGITS;
  int sum = 0;
  for (int first = start; first < stop; first += AT_ONCE)
    UNROLL for (int c = 0; c < AT_ONCE; c++) sum += first + c < stop ? counts[(first + c) * DIGITS] : 0;
  totals[id] = sum;
  LOCAL_BARRIER;
  sum = 0;
  for (int earlier = id - LANES; earlier >= 0; earlier -= LANES) sum += totals[earlier];
  for (int first = start; first < stop; first += AT_ONCE) {
    int own[AT_ONCE];
    UNROLL for (int c = 0; c < AT_ONCE; c++) own[c] = first + c < stop ? counts[(first + c) * DIGITS] : 0;
    UNROLL for (int c = 0; c < AT_ONCE; c++)
      if (first + c < stop) counts[(first + c) * DIGITS] = sum += own[c];
  }
}

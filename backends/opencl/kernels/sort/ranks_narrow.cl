// A work-group finds one rank's next digit from the counts, and the rank that is left among the values with that digit.
// It also clears its share of the next pass's table. After the last digit, it gives the value in place of the prefix.
typedef struct { int offset, row_stride, stride; } Ranks;

KERNEL void ranks_narrow(global const int *tables, global const K *prefixes, global const long *ranks,
                         global int *next_tables, global K *next_prefixes, global long *next_ranks, const Ranks at,
                         const Digit d, const Order o) {
  local int sums[GROUP_SIZE];
  const int id = get_local_id(0), group = get_group_id(0), row = group / d.ranks, own = group % d.ranks;
  const K prefix = d.is_first ? 0 : prefixes[group];
  int slot = 0;
  while (!d.is_first && prefixes[row * d.ranks + slot] != prefix) slot++;
  global const int *counts = tables + row * d.counters + (slot << d.bits);
  const int span = ((1 << d.bits) + GROUP_SIZE - 1) / GROUP_SIZE;
  int digit = id * span, sum = 0;
  for (int each = digit; each < LESSER(digit + span, 1 << d.bits); each++) sum += counts[each];
  sums[id] = sum;
  SYNC;
  int rank = ranks[at.offset + row * at.row_stride + own * at.stride];
  for (int earlier = 0; earlier < id; earlier++) rank -= sums[earlier];
  if (rank >= 0 && rank < sum) {
    while (rank >= counts[digit]) rank -= counts[digit++];
    const K key = prefix | (K)digit << d.shift;
    next_prefixes[group] = d.shift ? key : value_of(key, o);
    next_ranks[group] = rank;
  }
  for (int i = own * GROUP_SIZE + id; i < d.counters; i += d.ranks * GROUP_SIZE) next_tables[row * d.counters + i] = 0;
}

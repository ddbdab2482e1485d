// Merges each WAYS neighbouring runs of every row. A work-item finds the place of one value, by bisecting all the
// other runs at once. That is more work than a radix sort, but takes few launches. Runs are a power of two long.
typedef struct { int count, length, run, keeps_order; } Sizes;

KERNEL void sort_weave(global const K *source, global const int *old_order, global K *values, global int *order,
                       const Sizes s, const Order o) {
  const int i = get_global_id(0), position = i % s.length, own = position / s.run % WAYS;
  if (i >= s.count) return;
  const int behind = own * s.run + position % s.run, start = i - behind, reach = s.length - (position - behind);
  const K bits = source[i], key = key_of(bits, o);
  int ahead[WAYS], place = start + position % s.run;
  UNROLL for (int way = 0; way < WAYS; way++) ahead[way] = 0;
  for (int step = s.run; step > 0; step /= 2) {
    K others[WAYS];
#define PROBE (way * s.run + ahead[way] + step - 1)
#define EXISTS (way != own && ahead[way] < s.run && PROBE < reach)
    UNROLL for (int way = 0; way < WAYS; way++) others[way] = EXISTS ? source[start + PROBE] : 0;
    UNROLL for (int way = 0; way < WAYS; way++) {
      const K other = key_of(others[way], o);
      if (EXISTS && (other < key || (other == key && way < own))) ahead[way] += step;
    }
  }
  UNROLL for (int way = 0; way < WAYS; way++) place += ahead[way];
  values[place] = bits;
  if (s.keeps_order) order[place] = old_order[i];
}

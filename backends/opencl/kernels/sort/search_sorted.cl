// Counts the entries of a sorted table that come before each value, in the type I. T is K, or a pair of them.
// Every bisection takes the same steps, so a work-item has EACH under way at once.
typedef struct { int table, length, values, count, counts_equal, adds, rounds; } Sizes;

#if IS_COMPLEX
INLINE T keys_of(const T bits, const Order o) { return (T)(key_of(bits.x, o), key_of(bits.y, o)); }
// Numbers come first, then those whose imaginary part is NaN, then the real part, then both.
INLINE int precedes(const T a, const T b) {
  const int a_nans = 2 * (a.x == LAST_KEY) + (a.y == LAST_KEY), b_nans = 2 * (b.x == LAST_KEY) + (b.y == LAST_KEY);
  return a_nans != b_nans ? a_nans < b_nans : a.x != b.x ? a.x < b.x : a.y < b.y;
}
#else
#define keys_of key_of
#define precedes(a, b) ((a) < (b))
#endif

INLINE int is_counted(const T entry, const T key, const int counts_equal) {
  return precedes(entry, key) | (counts_equal & !precedes(key, entry));
}

KERNEL void search_sorted(global const T *table, global const T *values, global I *result, const Sizes s, const Order o) {
  table += s.table, values += s.values;
  int first = get_group_id(0) * s.rounds * EACH * GROUP_SIZE + get_local_id(0);
  for (int round = 0; round < s.rounds && first < s.count; round++, first += EACH * GROUP_SIZE) {
    T keys[EACH];
    int low[EACH];
    UNROLL for (int e = 0; e < EACH; e++)
      keys[e] = keys_of(values[LESSER(first + e * GROUP_SIZE, s.count - 1)], o), low[e] = 0;
    for (int left = s.length; left > 1; left -= left / 2)
      UNROLL for (int e = 0; e < EACH; e++)
        low[e] += is_counted(keys_of(table[low[e] + left / 2], o), keys[e], s.counts_equal) * (left / 2);
    UNROLL for (int e = 0; e < EACH; e++) {
      const int i = first + e * GROUP_SIZE, found = low[e] + is_counted(keys_of(table[low[e]], o), keys[e], s.counts_equal);
      if (i < s.count) result[i] = found + (s.adds ? result[i] : 0);
    }
  }
}

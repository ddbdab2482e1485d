// The first `count` values of the stable merge of two sorted runs, with their positions, of type I.
// Each work-item finds by bisection where its EACH results begin. The last says how much of run a is used.
typedef struct { int a, b, a_order, b_order, a_length, b_length, count, keeps_order; } Sizes;

KERNEL void sort_merge(global const K *a, global const K *b, global const I *a_order, global const I *b_order,
                       global K *values, global I *order, global int *used, const Sizes s, const Order o) {
  const int first = get_global_id(0) * EACH, stop = LESSER(first + EACH, s.count);
  if (first >= s.count) return;
  a += s.a, b += s.b;
  int i = GREATER(0, first - s.b_length), high = LESSER(first, s.a_length);
  while (i < high) {
    const int middle = i + (high - i) / 2;
    if (key_of(a[middle], o) <= key_of(b[first - 1 - middle], o)) i = middle + 1;
    else high = middle;
  }
  for (int k = first; k < stop; k++) {
    const int j = k - i, from_a = j == s.b_length || (i < s.a_length && key_of(a[i], o) <= key_of(b[j], o));
    values[k] = from_a ? a[i] : b[j];
    if (s.keeps_order) order[k] = from_a ? a_order[s.a_order + i] : b_order[s.b_order + j];
    i += from_a;
  }
  if (stop == s.count) *used = i;
}

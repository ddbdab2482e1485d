INLINE uint scrambled(uint x) {
  UNROLL for (int round = 0; round < 3; round++) x = (x ^ x >> 15) * 0x9e3779b9u;
  return x;
}

// Counts each chunk's digits. The survey gets some random keys of the first row, and then for each chunk the bits in
// which its keys differ from the first of their row.
KERNEL void radix_count(global const K *source, global int *counts, global ulong *survey, const Pass s, const Order o) {
  local int seen[DIGITS];
  local uint halves[2];
  const int id = get_local_id(0), stop = CHUNK_STOP;
  for (int k = get_global_id(0); k < s.samples; k += get_global_size(0))
    survey[k] = key_of(source[s.offset + mul_hi(scrambled(k), (uint)s.length)], o);
  source += s.offset + ROW_START;
  EACH_DIGIT(d) seen[d] = 0;
  if (id == 0) halves[0] = halves[1] = 0;
  SYNC;

  const K reference = key_of(source[0], o);
  K differing = 0;
  for (int first = CHUNK_START + id; first < stop; first += EACH * GROUP_SIZE) {
    K keys[EACH];
    UNROLL for (int e = 0; e < EACH; e++) keys[e] = key_of(source[LESSER(first + e * GROUP_SIZE, stop - 1)], o);
    UNROLL for (int e = 0; e < EACH; e++) {
      differing |= keys[e] ^ reference;
      if (first + e * GROUP_SIZE < stop) INCREMENT(seen[DIGIT_OF(keys[e])]);
    }
  }
  atomic_or(&halves[0], (uint)differing);
  atomic_or(&halves[1], (uint)((ulong)differing >> 32));
  SYNC;

  EACH_DIGIT(d) counts[get_group_id(0) * DIGITS + d] = seen[d];
  if (id == 0) survey[s.samples + get_group_id(0)] = (ulong)halves[1] << 32 | halves[0];
}

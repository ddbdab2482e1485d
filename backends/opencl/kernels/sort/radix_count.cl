// Counts each chunk's digits, and notes the bits in which its keys differ from the first of the row.
KERNEL void radix_count(global const K *source, global int *counts, global ulong *varying, const Pass s, const Order o) {
  local int seen[DIGITS];
  local uint halves[2];
  const int id = get_local_id(0), stop = CHUNK_STOP;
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
  if (id == 0) varying[get_group_id(0)] = (ulong)halves[1] << 32 | halves[0];
}

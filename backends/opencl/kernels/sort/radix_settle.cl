// Finishes rows that are in order but for the bits of their keys below `shift`. A value finds its place among those
// that tie with it, by counting. If about REACH or more tie and are not in order, the pass fails and leaves nonsense.
#define REACH 128
#define STRIDE 4  // neighbours that are counted before looking whether they tie. Those that do not add nothing

#define BITS_AT(k) source[tile + clamp(k, -tile, s.length - 1 - tile)]
#define STAGE(k, bits) keys[REACH + (k)] = (k) < -tile ? 0 : (k) >= s.length - tile ? LAST_KEY : key_of(bits, o)
#define TIES(other) (((other) ^ key) <= low_bits)

KERNEL void radix_settle(global const K *source, global const int *old_order, global int *failed, global K *values,
                         global int *order, const Pass s, const Order o) {
  local K keys[TILE + 2 * REACH];
  const int id = get_local_id(0), stop = CHUNK_STOP;
  const K low_bits = ((K)1 << s.shift) - 1;
  source += ROW_START, values += ROW_START;
  if (s.keeps_order) old_order += ROW_START, order += ROW_START;

  for (int tile = CHUNK_START; tile < stop; tile += LESSER(TILE, stop - tile)) {
    K bits[EACH];
    UNROLL for (int e = 0; e < EACH; e++) bits[e] = BITS_AT(e * GROUP_SIZE + id);
    int positions[EACH];
    if (s.keeps_order)
      UNROLL for (int e = 0; e < EACH; e++) positions[e] = old_order[tile + LESSER(e * GROUP_SIZE + id, stop - 1 - tile)];
    for (int j = id; j < 2 * REACH; j += GROUP_SIZE) {
      const int k = j < REACH ? j - REACH : TILE + j - REACH;
      STAGE(k, BITS_AT(k));
    }
    UNROLL for (int e = 0; e < EACH; e++) STAGE(e * GROUP_SIZE + id, bits[e]);
    LOCAL_BARRIER;

    UNROLL for (int e = 0; e < EACH; e++) {
      const int k = e * GROUP_SIZE + id;
      if (k >= stop - tile) continue;
      local const K *own = keys + REACH + k;
      const K key = *own;
      const int left = LESSER(tile + k, REACH), right = LESSER(s.length - 1 - tile - k, REACH);
      const bool is_crowded = (left == REACH && TIES(own[-REACH])) | (right == REACH && TIES(own[REACH]));
      int before = 0, after = 0, moves = 0;
      if (!is_crowded) {
        ROLLED do {
          UNROLL for (int j = 1; j <= STRIDE; j++) moves -= own[-before - j] > key;
          before += STRIDE;
        } while (before < left && TIES(own[-before]));
        ROLLED do {
          UNROLL for (int j = 1; j <= STRIDE; j++) moves += own[after + j] < key;
          after += STRIDE;
        } while (after < right && TIES(own[after]));
      }
      if ((is_crowded || before + after >= REACH) && own[-1] > key) *failed = 1;
      values[tile + k + moves] = bits[e];
      if (s.keeps_order) order[tile + k + moves] = positions[e];
    }
    LOCAL_BARRIER;
  }
}

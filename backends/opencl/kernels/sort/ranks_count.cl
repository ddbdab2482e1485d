// A work-group counts the next digits of those values in a chunk of a row that have some rank's prefix.
// Once they are no more than `room`, it keeps a copy of them, and later passes read only that.
typedef struct { int offset, row_stride, length, chunks, chunk_length, room, has_kept; } Sizes;

#define HASHES 4096
#define NO_SLOT 255

KERNEL void ranks_count(global const K *values, global const K *all_prefixes, global int *tables, global K *kept,
                        global int *kept_counts, const Sizes s, const Digit d, const Order o) {
  local int counts[COUNTERS], found;
  local K prefixes[NO_SLOT + 1];
  local uchar first_slot[HASHES], next_slot[NO_SLOT];  // lists of the slots whose prefixes end alike
  const int group = get_group_id(0), row = group / s.chunks, start = group % s.chunks * s.chunk_length;
  const int known = d.is_first ? 0 : d.shift + d.bits, slots = d.is_first ? 0 : d.ranks;
  const int reads_kept = s.has_kept && kept_counts[group] <= s.room, room = reads_kept ? 0 : s.room;
  const int length = reads_kept ? kept_counts[group] : LESSER(s.chunk_length, s.length - start);
  kept += group * s.room;
  values = reads_kept ? kept : values + s.offset + row * s.row_stride + start;

  EACH_OF(i, d.counters) counts[i] = 0;
  EACH_OF(i, HASHES) first_slot[i] = NO_SLOT;
  EACH_OF(r, slots) prefixes[r] = all_prefixes[row * d.ranks + r] >> known;
  EACH_OF(i, 1) found = 0;
  SYNC;
  EACH_OF(r, slots) {
    int is_head = 1, next = NO_SLOT;
    for (int other = slots - 1; other >= 0; other--) {
      if (prefixes[other] % HASHES != prefixes[r] % HASHES) continue;
      if (other < r) is_head = 0;
      if (other > r) next = other;
    }
    next_slot[r] = next;
    if (is_head) first_slot[prefixes[r] % HASHES] = r;
  }
  SYNC;

  for (int first = get_local_id(0); first < length; first += EACH * GROUP_SIZE) {
    K own[EACH];
    UNROLL for (int e = 0; e < EACH; e++) own[e] = values[LESSER(first + e * GROUP_SIZE, length - 1)];
    UNROLL for (int e = 0; e < EACH; e++) {
      const K key = exact_key_of(own[e], o), prefix = key >> known;
      int slot = d.is_first ? 0 : first_slot[prefix % HASHES];
      while (!d.is_first && slot != NO_SLOT && prefixes[slot] != prefix) slot = next_slot[slot];
      if (slot == NO_SLOT || first + e * GROUP_SIZE >= length) continue;
      INCREMENT(counts[slot << d.bits | (int)(key >> d.shift) & ((1 << d.bits) - 1)]);
      const int place = room ? INCREMENT(found) : 0;
      if (place < room) kept[place] = own[e];
    }
  }
  BARRIER;
  EACH_OF(i, d.counters) if (counts[i]) atomic_add(tables + row * d.counters + i, counts[i]);
  EACH_OF(i, room > 0) kept_counts[group] = found;
}

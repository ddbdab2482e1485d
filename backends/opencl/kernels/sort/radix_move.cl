// Moves each chunk's values, and the positions that they first had, to the places of their digits.
//
// A tile is first ordered in local memory, so that neighbours write to neighbouring places.
// Each team of work-items ranks a stretch of it.
#define TEAM LESSER(GROUP_SIZE, 32)
#define TEAMS (GROUP_SIZE / TEAM)
#define SECTION 16

// Replaces each of a section's numbers by the sum of the earlier ones, and gives the sum of all.
INLINE int sum_earlier(local int *numbers) {
  int sum = 0;
  UNROLL for (int k = 0; k < SECTION / 4; k++) {
    const int4 own = ((local int4 *)numbers)[k];
    ((local int4 *)numbers)[k] = sum + (int4)(0, own.x, own.x + own.y, own.x + own.y + own.z);
    sum += own.x + own.y + own.z + own.w;
  }
  return sum;
}

// After this, SUM_LOWER gives the sum of the totals of all lower digits.
INLINE void sum_lower(local int *totals, local int *sections) {
  LOCAL_BARRIER;
  for (int k = get_local_id(0); k < DIGITS / SECTION; k += GROUP_SIZE) sections[k] = sum_earlier(totals + k * SECTION);
  LOCAL_BARRIER;
  if (get_local_id(0) == 0) sum_earlier(sections);
  LOCAL_BARRIER;
}
#define SUM_LOWER(d) (sections[d / SECTION] + totals[d])

// A tile's loads are under way while the one before is written.
#define LOAD(from) \
  UNROLL for (int e = 0; e < EACH; e++) \
    if (e * TEAM < stop - (from) - first) bits[e] = (source + (from) + first)[e * TEAM];
#define WRITE(to, from) \
  LOCAL_BARRIER; \
  _Pragma("unroll 4") for (int rank = id; rank < count; rank += GROUP_SIZE) to[bases[digits[rank]] + rank] = from[rank];

KERNEL void radix_move(global const K *source, global const int *old_order, global const int *counts, global K *values,
                       global int *order, const Pass s, const Order o) {
  local union { K values[TILE]; int positions[TILE]; uint words[TEAMS * DIGITS]; } staged;
  local uchar digits[TILE];
  local ushort seen[TEAMS * DIGITS];
  local int totals[DIGITS] ALIGNED(16), sections[DIGITS / SECTION] ALIGNED(16);
  local int cursors[DIGITS], bases[DIGITS];  // a value's place is its digit's base plus its rank in the tile
  const int id = get_local_id(0), team = (uint)id / TEAM, lane = (uint)id % TEAM, first = team * TEAM * EACH + lane;
  const int stop = CHUNK_STOP;
  local ushort *team_seen = seen + team * DIGITS;
  local uint *words = staged.words + team * DIGITS;
  source += s.offset + ROW_START, values += ROW_START, counts += (get_group_id(0) - CHUNK) * DIGITS;
  if (KEEPS_ORDER) old_order += ROW_START, order += ROW_START;

  EACH_DIGIT(d) totals[d] = counts[(s.chunks - 1) * DIGITS + d];
  sum_lower(totals, sections);
  EACH_DIGIT(d) cursors[d] = SUM_LOWER(d) + (CHUNK ? counts[(CHUNK - 1) * DIGITS + d] : 0);

  K bits[EACH];
  UNROLL for (int e = 0; e < EACH; e++) bits[e] = 0;
  LOAD(CHUNK_START)
  for (int tile = CHUNK_START; tile < stop; tile += LESSER(TILE, stop - tile)) {
    const int count = LESSER(TILE, stop - tile);
    uint ranks[EACH];  // each above its digit
    LOCAL_BARRIER;
    UNROLL for (int d = 0; d < DIGITS; d += TEAM) {
      team_seen[d + lane] = 0;
      if (USES_WORDS) words[d + lane] = 0;
    }
    UNROLL for (int e = 0; e < EACH; e++) {
      // What lies past the end ranks last.
      const int digit = DIGIT_OF(key_of(bits[e], o)) | (e * TEAM < count - first ? 0 : DIGITS - 1);
      TEAM_BARRIER;
      const uint same = lanes_with(digit, lane, words), ahead = same & ((1u << lane) - 1), earlier = team_seen[digit];
      ranks[e] = (earlier + popcount(ahead)) * DIGITS + digit;
      TEAM_BARRIER;
      if (!ahead) team_seen[digit] = earlier + popcount(same);
      if (!ahead && USES_WORDS) words[digit] = 0;
    }
    LOCAL_BARRIER;

    EACH_DIGIT(d) {
      int total = 0;
      UNROLL for (int t = 0; t < TEAMS; t++) total += seen[t * DIGITS + d];
      totals[d] = total;
    }
    sum_lower(totals, sections);
    EACH_DIGIT(d) {
      int start = SUM_LOWER(d);
      bases[d] = cursors[d] - start;
      UNROLL for (int t = 0; t < TEAMS; t++) {
        const int own = seen[t * DIGITS + d];
        seen[t * DIGITS + d] = start, start += own;
      }
      cursors[d] = bases[d] + start;
    }
    LOCAL_BARRIER;

    UNROLL for (int e = 0; e < EACH; e++) {
      const uint digit = ranks[e] % DIGITS;
      ranks[e] = ranks[e] / DIGITS + team_seen[digit];
      staged.values[ranks[e]] = bits[e], digits[ranks[e]] = digit;
    }
#if KEEPS_ORDER
    int positions[EACH];
    UNROLL for (int e = 0; e < EACH; e++) positions[e] = tile + LESSER(first + e * TEAM, count - 1);
    if (!s.is_first) UNROLL for (int e = 0; e < EACH; e++) positions[e] = old_order[positions[e]];
    WRITE(values, staged.values)
    LOCAL_BARRIER;
    UNROLL for (int e = 0; e < EACH; e++) staged.positions[ranks[e]] = positions[e];
    LOAD(tile + count)
    WRITE(order, staged.positions)
#else
    LOAD(tile + count)
    WRITE(values, staged.values)
#endif
  }
}

// float32 products on Hopper's matrix units, by groups of four warps (`wgmma`). These take A's halves from
// registers and B's from local memory, and work in the background while the next slice is split.
#define HALF (TILE_COLUMNS * DEPTH)
#define PASSES_OVER_B (HALF / 4 / GROUP_SIZE)

typedef struct { uint high[4], low[4]; } Halves;

INLINE Halves split(const float4 x, Extremes *seen) {
  Halves h;
  watch(seen, x);
  SPLIT(x.x, h.high[0], h.low[0]) SPLIT(x.y, h.high[1], h.low[1]) SPLIT(x.z, h.high[2], h.low[2]) SPLIT(x.w, h.high[3], h.low[3])
  return h;
}

// Split a step's share of a slice of B. A half is laid out as a slice that lies along the summed axis.
INLINE void split_b(local float *halves, local const float *ring, const int stage, const int step, Extremes *seen) {
  const uint column = get_local_id(0) % TILE_COLUMNS, first = get_local_id(0) / TILE_COLUMNS * 4;
  const int from = B_SLICE(stage) + B_PLACE(column, first), to = PLACE(TILE_COLUMNS, 1, column, first);
  EACH_PASS_OF(step, PASSES_OVER_B) {
    const int k = pass * (DEPTH / PASSES_OVER_B);
#define B_AT(k) ring[MOVED(from, B_PLACE(0, k))]
    const float4 x = B_ALONG_K ? *(local const float4 *)&B_AT(k) : (float4)(B_AT(k), B_AT(k + 1), B_AT(k + 2), B_AT(k + 3));
    const Halves b = split(x, seen);
    *(local uint4 *)(halves + (to ^ k)) = (uint4)(b.high[0], b.high[1], b.high[2], b.high[3]);
    *(local uint4 *)(halves + (to ^ k) + HALF) = (uint4)(b.low[0], b.low[1], b.low[2], b.low[3]);
  }
}

INLINE float4 load_a(local const float *ring, const int stage, const Lane lane, const int step) {
  const int from = A_SLICE(stage) + A_PLACE(lane.row + lane.quad, lane.member);
#define A_AT(row, k) ring[MOVED(from, A_PLACE(row, step * STEP + k))]
  return (float4)(A_AT(0, 0), A_AT(8, 0), A_AT(0, 4), A_AT(8, 4));
}

KERNEL void gemm(global const S *a_base, global const S *b_base, PARAMETERS, const Product p) {
  local float shared[GREATER(4 * HALF + STAGES * STAGE, OUT_SIZE)] ALIGNED(1024);  // two pairs of halves, and the ring
  local uint notes[2];
  local float *ring = shared + 4 * HALF;
  int at[RANK];
  NEEDS_HOPPER;
  const Tile tile = own_tile(a_base, b_base, g, p, at);
  const Lane lane = own_lane();
  START_COPIES(tile, STAGES)

  float sums[DOWN][ACROSS][4], part[DOWN][ACROSS][4];
  float4 whole_a[STEPS];
  Extremes seen = {UINT_MAX, 0};
  EACH_SUM sums[i][j][e] = part[i][j][e] = 0;
  AWAIT_COPIES(STAGES - 1);
  LOCAL_BARRIER;
  UNROLL for (int step = 0; step < STEPS; step++) {
    whole_a[step] = load_a(ring, 0, lane, step);
    split_b(shared, ring, 0, step, &seen);
  }

  int writing = 0, turn = 0;
  ROLLED for (int k_left = tile.extent; k_left > 0; k_left -= DEPTH) {
    const int reading = NEXT_STAGE(writing);
    local const float *b_high = shared + turn * 2 * HALF, *b_low = b_high + HALF;
    Halves a = split(whole_a[0], &seen);
    AWAIT_COPIES(STAGES - 2);
    SHOW_STORES_TO_UNITS;
    LOCAL_BARRIER;
    UNROLL for (int step = 0; step < STEPS; step++) {
      SHOW_TO_UNITS(a.high);
      SHOW_TO_UNITS(a.low);
      BEGIN_MMAS;
      if (step == 0) GROUP_MMA(part[0], a.low, b_high, step, 0);
      else GROUP_MMA(part[0], a.low, b_high, step, 1);
      GROUP_MMA(part[0], a.high, b_low, step, 1);
      GROUP_MMA(part[0], a.high, b_high, step, 1);
      if (step == STEPS - 1) END_MMAS;
      else a = split(whole_a[step + 1], &seen);
      whole_a[step] = load_a(ring, reading, lane, step);
      split_b(shared + (turn ^ 1) * 2 * HALF, ring, reading, step, &seen);
      FETCH_BOTH(writing, k_left - STAGES * DEPTH, step)
    }
    AWAIT_MMAS;
    EACH_SUM { WRITTEN_BY_UNITS(part[i][j][e]); sums[i][j][e] += part[i][j][e]; }
    writing = reading;
    turn ^= 1;
  }

  lay_out_mended_sums(shared, notes, lane, sums, seen, tile, p);
  apply_formula(ARGUMENTS, at, tile, shared);
}

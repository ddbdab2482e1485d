// Products on NVIDIA's matrix units, by warps (`mma.sync`). A warp loads its next fragments while it multiplies
// the last ones. Those are held over from one turn of the loop to the next, so the units have work past the barrier.
typedef struct { S a[DOWN][STEP / 2], b[ACROSS][STEP / 4]; } Fragments;

INLINE Fragments load_fragments(local const S *ring, const int stage, const Lane lane, const int step) {
  const int a = A_SLICE(stage) + A_PLACE(lane.row + lane.quad, lane.member);
  const int b = B_SLICE(stage) + B_PLACE(lane.column + lane.quad, lane.member);
  Fragments f;
  UNROLL for (int j = 0; j < ACROSS; j++) UNROLL for (int e = 0; e < STEP / 4; e++)
    f.b[j][e] = ring[MOVED(b, B_PLACE(j * 8, step * STEP + e * 4))];
  UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int e = 0; e < STEP / 2; e++)
    f.a[i][e] = ring[MOVED(a, A_PLACE(i * 16 + e % 2 * 8, step * STEP + e / 2 * 4))];
  return f;
}

#if IS_SPLIT
INLINE void multiply(float sums[DOWN][ACROSS][4], const Fragments f) {
  uint b_high[ACROSS][2], b_low[ACROSS][2];
  UNROLL for (int j = 0; j < ACROSS; j++) UNROLL for (int e = 0; e < 2; e++) SPLIT(f.b[j][e], b_high[j][e], b_low[j][e])
  UNROLL for (int i = 0; i < DOWN; i++) {
    uint a_high[4], a_low[4];
    UNROLL for (int e = 0; e < 4; e++) SPLIT(f.a[i][e], a_high[e], a_low[e])
    UNROLL for (int j = 0; j < ACROSS; j++) MMA(sums[i][j], a_low, b_high[j]);
    UNROLL for (int j = 0; j < ACROSS; j++) MMA(sums[i][j], a_high, b_low[j]);
    UNROLL for (int j = 0; j < ACROSS; j++) MMA(sums[i][j], a_high, b_high[j]);
  }
}
#else
INLINE void multiply(double sums[DOWN][ACROSS][4], const Fragments f) {
  UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < ACROSS; j++) MMA(sums[i][j], f.a[i], f.b[j]);
}
#endif

KERNEL void gemm(global const S *a_base, global const S *b_base, PARAMETERS, const Product p) {
  local S ring[GREATER(STAGES * STAGE, OUT_SIZE)] ALIGNED(128);
  int at[RANK];
  const Tile tile = own_tile(a_base, b_base, g, p, at);
  const Lane lane = own_lane();
  S sums[DOWN][ACROSS][4];
  EACH_SUM sums[i][j][e] = 0;
#if IS_SPLIT
  local uint notes[2];
  Extremes seen = {UINT_MAX, 0};
  float part[DOWN][ACROSS][4];
  EACH_SUM part[i][j][e] = 0;
#else
#define part sums
#endif
  START_COPIES(tile, STAGES - 1)

  Fragments held;
  UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int e = 0; e < STEP / 2; e++) held.a[i][e] = 0;
  UNROLL for (int j = 0; j < ACROSS; j++) UNROLL for (int e = 0; e < STEP / 4; e++) held.b[j][e] = 0;
  int reading = 0, writing = STAGES - 1;
  ROLLED for (int k_left = tile.extent; k_left > 0; k_left -= DEPTH) {
    AWAIT_COPIES(STAGES - 2);
    LOCAL_BARRIER;
    UNROLL for (int step = 0; step < STEPS; step++) {
      const Fragments next = load_fragments(ring, reading, lane, step);
      multiply(part, held);
      FETCH_BOTH(writing, k_left - (STAGES - 1) * DEPTH, step)
      held = next;
    }
#if IS_SPLIT
    UNROLL for (int first = 0; first < STAGE / 4; first += GROUP_SIZE)
      watch(&seen, ((local const float4 *)(ring + A_SLICE(reading)))[first + get_local_id(0)]);
    EACH_SUM { sums[i][j][e] += part[i][j][e]; part[i][j][e] = 0; }
#endif
    writing = reading;
    reading = NEXT_STAGE(reading);
  }
  multiply(part, held);

#if IS_SPLIT
  EACH_SUM sums[i][j][e] += part[i][j][e];
  lay_out_mended_sums(ring, notes, lane, sums, seen, tile, p);
#else
  lay_out_sums(ring, lane, sums);
#endif
  apply_formula(ARGUMENTS, at, tile, ring);
}

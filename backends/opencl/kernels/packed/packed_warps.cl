// Products of packed factors by warps (`mma.sync`), for compute capability 8 and later.
#if IS_HALF
#define MMA_NAME "m16n8k16.row.col.f32.f16.f16.f32"
#define HELD(x) "+f"(x)
#else
#define MMA_NAME "m16n8k32.row.col.s32.s8.s8.s32"
#define HELD(x) "+r"(x)
#endif
#define PACKED_MMA(c, a, b0, b1)                                                                          \
  asm("mma.sync.aligned." MMA_NAME " {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"                  \
      : HELD(c[0]), HELD(c[1]), HELD(c[2]), HELD(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
// Lanes 8e to 8e + 7 name eight pieces, and lane 4g + t gets word t of piece g as x[e].
#define LOAD_PIECES(x, piece)                                                      \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"     \
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"((uint)(ulong)(piece)) : "memory")
#define COPY_PIECE(to, from) \
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"((uint)(ulong)(to)), "l"(from) : "memory")

INLINE void fetch(local uint4 *stage, global const uint4 *a, global const uint4 *b, const int slice, const int slices) {
  const uint id = get_local_id(0);
  if (slice < slices) {
    UNROLL for (int i = 0; i < A_SLICE; i += GROUP_SIZE) COPY_PIECE(stage + id + i, a + (long)slice * A_SLICE + id + i);
    UNROLL for (int i = 0; i < B_SLICE; i += GROUP_SIZE) COPY_PIECE(stage + A_SLICE + id + i, b + (long)slice * B_SLICE + id + i);
  }
  END_COPY_GROUP;
}

INLINE void multiply(SUM sums[DOWN][ACROSS][4], local const uint4 *stage, const int step) {
  local const uint4 *a_piece = stage + PIECE_AT(WARP_ROW + LANE % 16, 2 * step + LANE / 16);
  local const uint4 *b_piece = stage + A_SLICE + PIECE_AT(WARP_COLUMN + LANE / 16 * 8 + LANE % 8, 2 * step + LANE / 8 % 2);
  uint a[DOWN][4], b[ACROSS / 2][4];
  UNROLL for (int i = 0; i < DOWN; i++) LOAD_PIECES(a[i], a_piece + i * 16 * PIECES);
  UNROLL for (int j = 0; j < ACROSS / 2; j++) LOAD_PIECES(b[j], b_piece + j * 16 * PIECES);
  EACH_BLOCK PACKED_MMA(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
}

KERNEL void product(global const uint4 *a, global const uint4 *b, OUTPUTS, const Tiles t) {
  local uint4 ring[STAGES * STAGE] ALIGNED(128);
  Tile tile = own_tile(t);
  if (!begin(OUTPUT_NAMES, t, tile)) return;
  a += first_slice(t, tile.row, tile.plane) * A_SLICE;
  b += first_slice(t, tile.column, tile.plane) * B_SLICE;
  const int slices = t.run * t.slices;
  int fetched = 0, reading = 0, writing = STAGES - 1;
  ROLLED for (; fetched < STAGES - 1; fetched++) fetch(ring + fetched * STAGE, a, b, fetched, slices);

  ROLLED for (int turn = 0; turn < t.run; turn++, tile.plane++) {
    SUM sums[DOWN][ACROSS][4];
    EACH_SUM sums[i][j][e] = 0;
    ROLLED for (int slice = 0; slice < t.slices; slice++) {
      AWAIT_COPIES(STAGES - 2);
      LOCAL_BARRIER;
      UNROLL for (int step = 0; step < STEPS; step++) {
        multiply(sums, ring + reading * STAGE, step);
        if (step == 0) fetch(ring + writing * STAGE, a, b, fetched++, slices);
      }
      writing = reading;
      reading = NEXT_STAGE(reading);
    }
    finish(OUTPUT_NAMES, t, tile, sums);
  }
}

// Products of packed factors on Hopper, by groups of four warps (`wgmma`). The copy engine brings whole slices, and
// the units read them from local memory. The last warp to finish with a stage orders its next slice.
#define WARPS (GROUP_SIZE / 32)
#define SHARED(pointer) "r"((uint)(ulong)(pointer))
#if IS_HALF
#define MMA_NAME "m64n256k16.f32.f16.f16"
#define MMA_OPTIONS ", 1, 1, 0, 0"
#define HELD(x) "+f"(x)
#else
#define MMA_NAME "m64n256k32.s32.s8.s8"
#define MMA_OPTIONS ""
#define HELD(x) "+r"(x)
#endif
#define HELD_4(c, j) HELD(c[j][0]), HELD(c[j][1]), HELD(c[j][2]), HELD(c[j][3])
#define HELD_32(c, j) \
  HELD_4(c, j), HELD_4(c, j + 1), HELD_4(c, j + 2), HELD_4(c, j + 3), HELD_4(c, j + 4), HELD_4(c, j + 5), HELD_4(c, j + 6), HELD_4(c, j + 7)
#define SUMS_4 "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define SUMS_5 "%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define SUMS_6 "%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
// Four warps start to multiply 64 lines of a by 256 of b, into c or, if `adds`, onto it.
#define PACKED_MMA(c, a, b, adds)                                                                                      \
  asm volatile(HOPPER("{ .reg .pred adds; setp.ne.b32 adds, %130, 0; wgmma.mma_async.sync.aligned." MMA_NAME " {"      \
                      SUMS_0 "," SUMS_1 "," SUMS_2 "," SUMS_3 "," SUMS_4 "," SUMS_5 "," SUMS_6 "}, %128, %129, adds"   \
                      MMA_OPTIONS "; }")                                                                               \
               : HELD_32(c, 0), HELD_32(c, 8), HELD_32(c, 16), HELD_32(c, 24) : "l"(a), "l"(b), "r"(adds) : "memory")
#define AWAIT_EARLIER_MMAS asm volatile(HOPPER("wgmma.wait_group.sync.aligned 1;") ::: "memory")
#define JOIN_LANES asm volatile(HOPPER("bar.warp.sync 0xffffffff;") ::: "memory")

// `arrival` is a barrier that flips its phase whenever a stage has been filled.
typedef struct { local uint4 *ring; local ulong *arrivals; local uint *readers; global const uint4 *a, *b; int slices; } Feed;

INLINE void copy_in_bulk(local uint4 *to, global const uint4 *from, const int pieces, local ulong *arrival) {
  asm volatile(HOPPER("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];")
               :: SHARED(to), "l"(from), "r"(16 * pieces), SHARED(arrival) : "memory");
}

INLINE void fetch(const Feed f, const uint slice) {
  const uint stage = slice % STAGES;
  if (slice >= f.slices) return;
  asm volatile(HOPPER("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;") :: SHARED(f.arrivals + stage), "n"(16 * STAGE) : "memory");
  copy_in_bulk(f.ring + stage * STAGE, f.a + (long)slice * A_SLICE, A_SLICE, f.arrivals + stage);
  copy_in_bulk(f.ring + stage * STAGE + A_SLICE, f.b + (long)slice * B_SLICE, B_SLICE, f.arrivals + stage);
}

// A copy that never comes ends in a fault, not in a hang. A `trap` would make the assembler wait for each `wgmma`.
INLINE void await_slice(const Feed f, const uint slice) {
  asm volatile(HOPPER("{ .reg .pred p; .reg .u32 tries; mov.u32 tries, 0;"
                      " AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra ARRIVED;"
                      " add.u32 tries, tries, 1; setp.lt.u32 p, tries, 0x400000; @p bra AGAIN; st.shared.u32 [tries], tries; ARRIVED: }")
               :: SHARED(f.arrivals + slice % STAGES), "r"(slice / STAGES % 2) : "memory");
}

INLINE void release(const Feed f, const uint slice) {
  if (LANE == 0 && (atomic_add(f.readers + slice % STAGES, 1u) + 1) % WARPS == 0) fetch(f, slice + STAGES);
  JOIN_LANES;
}

KERNEL void product(global const uint4 *a, global const uint4 *b, OUTPUTS, const Tiles t) {
  local uint4 ring[STAGES * STAGE] ALIGNED(1024);
  local ulong arrivals[STAGES];
  local uint readers[STAGES];
  NEEDS_HOPPER;
  Tile tile = own_tile(t);
  if (!begin(OUTPUT_NAMES, t, tile)) return;
  const Feed feed = {ring, arrivals, readers, a + first_slice(t, tile.row, tile.plane) * A_SLICE,
                     b + first_slice(t, tile.column, tile.plane) * B_SLICE, t.run * t.slices};
  if (get_local_id(0) == 0) {
    UNROLL for (int stage = 0; stage < STAGES; stage++) {
      readers[stage] = 0;
      asm volatile(HOPPER("mbarrier.init.shared::cta.b64 [%0], 1;") :: SHARED(arrivals + stage) : "memory");
    }
    SHOW_STORES_TO_UNITS;
    UNROLL for (int stage = 0; stage < STAGES; stage++) fetch(feed, stage);
  }
  LOCAL_BARRIER;

  SUM sums[DOWN][ACROSS][4];
  EACH_SUM sums[i][j][e] = 0;
  uint slice = 0;
  ROLLED for (int turn = 0; turn < t.run; turn++, tile.plane++) {
    int done = 0;
    ROLLED do {
      local const uint4 *stage = ring + slice % STAGES * STAGE;
      const ulong a_lines = DESCRIBE(stage + WARP_ROW / 64 * 64 * PIECES, 0), b_lines = DESCRIBE(stage + A_SLICE, 0);
      await_slice(feed, slice);
      BEGIN_MMAS;
      UNROLL for (int step = 0; step < STEPS; step++) PACKED_MMA(sums[0], a_lines + 2 * step, b_lines + 2 * step, step ? 1 : done);
      END_MMAS;
      AWAIT_EARLIER_MMAS;
      if (done) release(feed, slice - 1);
      slice++;
    } while (++done < t.slices);
    AWAIT_MMAS;
    EACH_SUM asm volatile("" : HELD(sums[i][j][e]) :: "memory");
    release(feed, slice - 1);
    finish(OUTPUT_NAMES, t, tile, sums);
  }
}

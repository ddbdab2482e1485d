// What the products of packed factors share. A work-group takes one tile of `run` consecutive planes.
// The file that follows says what becomes of the sums: it defines OUTPUTS, OUTPUT_NAMES, `begin` and `finish`.
#define A_SLICE (TILE_ROWS * PIECES)
#define B_SLICE (TILE_COLUMNS * PIECES)
#define STAGE (A_SLICE + B_SLICE)
#define STEPS (PIECES / 2)  // an instruction takes 32 bytes of each line
#define NEXT_STAGE(stage) ((stage) == STAGES - 1 ? 0 : (stage) + 1)
#define BAND (2048 / TILE_ROWS)  // so many rows of tiles share the cache

// Each warp sums DOWN x ACROSS blocks of 16 x 8. Lane 4g + t holds sums[e] = (g + e / 2 * 8, 2t + e % 2) of each.
#define DOWN (WARP_ROWS / 16)
#define ACROSS (WARP_COLUMNS / 8)
#define EACH_BLOCK UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < ACROSS; j++)
#define EACH_SUM EACH_BLOCK UNROLL for (int e = 0; e < 4; e++)
#define LANE ((uint)get_local_id(0) % 32)
#define WARP_ROW ((uint)get_local_id(0) / 32 / (TILE_COLUMNS / WARP_COLUMNS) * WARP_ROWS)
#define WARP_COLUMN ((uint)get_local_id(0) / 32 % (TILE_COLUMNS / WARP_COLUMNS) * WARP_COLUMNS)

typedef struct { int down, across, planes, slices, first_plane, run; } Tiles;
typedef struct { int row, column, plane; } Tile;

INLINE Tile own_tile(const Tiles t) {
  const uint number = GROUP % (t.down * t.across), band = number / (BAND * t.across), inside = number % (BAND * t.across);
  const uint height = LESSER(BAND, t.down - BAND * band);
  const Tile tile = {BAND * band + inside % height, inside / height, t.first_plane + GROUP / (t.down * t.across) * t.run};
  return tile;
}

INLINE long first_slice(const Tiles t, const int panel, const int plane) { return ((long)panel * t.planes + plane) * t.slices; }

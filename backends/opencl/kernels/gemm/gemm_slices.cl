// What the kernels for NVIDIA's matrix units share at their start: a work-group finds its tile, and
// copies slices of the factors, DEPTH deep, through a ring of STAGES stages in local memory.
// A complex product arrives as a real one with twice the columns and twice the summed extent.
#define PARTS (IS_COMPLEX ? 2 : 1)
#define STEPS (DEPTH / STEP)
#define NEXT_STAGE(stage) ((stage) == STAGES - 1 ? 0 : (stage) + 1)

// `rows` and `columns` reach from the corner to the end of the result.
typedef struct { int2 corner; int rows, columns, extent; global const S *a, *b; } Tile;

INLINE Tile own_tile(global const S *a_base, global const S *b_base, const Geometry g, const Product p, int *at) {
  Tile tile;
  tile.corner = find_tile(g, TILE_ROWS, TILE_COLUMNS / PARTS, at);
  tile.rows = g.shape[ROW] - tile.corner.x;
  tile.columns = (g.shape[COLUMN] - tile.corner.y) * PARTS;
  tile.extent = summed_extent(p, at);
  tile.a = a_base + (factor_start(p.a, at) + tile.corner.x * p.a.outer);
  tile.b = b_base + (factor_start(p.b, at) + tile.corner.y * PARTS * p.b.outer);
  return tile;
}

// A slice lies in local memory as in global memory, in contiguous lines. Each line's 16-byte pieces are permuted
// so that fragments hit all banks: padding would do that too, but copies to padded lines take longer.
#define BANKS (128 / (int)sizeof(S))
#define PITCH(TILE, ALONG_K) (ALONG_K ? DEPTH : TILE)
#define TWIST(ALONG_K, line) (sizeof(S) == 8 ? (line) % 4 * 4 : ALONG_K ? (line) % 8 * 4 : (line) % 4 * 8)
#define IN_LINE(TILE, ALONG_K, line, inside) ((line) * PITCH(TILE, ALONG_K) + ((inside) ^ TWIST(ALONG_K, line)))
#define PLACE(TILE, ALONG_K, outer, inner) (ALONG_K ? IN_LINE(TILE, 1, outer, inner) : IN_LINE(TILE, 0, inner, outer))
#define A_PLACE(outer, inner) PLACE(TILE_ROWS, A_ALONG_K, outer, inner)
#define B_PLACE(outer, inner) PLACE(TILE_COLUMNS, B_ALONG_K, outer, inner)
// The place of a sum of coordinates that have no bit in common, from their places.
#define MOVED(place, by) (((place) ^ (by) % BANKS) + (by) / BANKS * BANKS)
#define STAGE ((TILE_ROWS + TILE_COLUMNS) * DEPTH)
#define A_SLICE(stage) ((stage) * STAGE)
#define B_SLICE(stage) ((stage) * STAGE + TILE_ROWS * DEPTH)

// A work-item's part in copying one factor: WIDTH elements of every so many lines.
typedef struct { global const S *from; int to, line_stride, k_stride, outer_left, inner; } Copier;

#define LINE(TILE, ALONG_K, WIDTH) (PITCH(TILE, ALONG_K) / WIDTH)
#define LINES_AT_ONCE(TILE, ALONG_K, WIDTH) (GROUP_SIZE / LINE(TILE, ALONG_K, WIDTH))

INLINE Copier copier(global const S *start, const Factor f, const int count, const int tile, const int along_k, const int width) {
  const uint id = get_local_id(0);
  const int line = id / LINE(tile, along_k, width), inside = id % LINE(tile, along_k, width) * width;
  const int outer = along_k ? line : inside, inner = along_k ? inside : line;
  Copier c;
  c.from = start + ((long)outer * f.outer + (long)inner * f.inner);
  c.to = PLACE(tile, along_k, outer, inner);
  c.line_stride = (along_k ? f.outer : f.inner) * LINES_AT_ONCE(tile, along_k, width);
  c.k_stride = f.inner * DEPTH;
  c.outer_left = count - outer;
  c.inner = inner;
  return c;
}

// A slice's passes are dealt out over its steps, so that they run beside the arithmetic.
#define EACH_PASS_OF(step, PASSES) \
  if ((step) * (PASSES) % STEPS == 0) UNROLL for (int nth = 0, pass = (step) * (PASSES) / STEPS; nth < GREATER((PASSES) / STEPS, 1); nth++, pass++)

// Start a step's share of the copy of one slice, of which `k_left` terms exist.
#define FETCH(c, slice, k_left, step, TILE, ALONG_K, WIDTH)                                                        \
  EACH_PASS_OF(step, TILE * DEPTH / WIDTH / GROUP_SIZE) {                                                          \
    const int line = pass * LINES_AT_ONCE(TILE, ALONG_K, WIDTH), inner_left = (k_left) - c.inner;                  \
    const int along = ALONG_K ? inner_left : c.outer_left, lines = ALONG_K ? c.outer_left : inner_left;            \
    COPY_ASYNC(ring + MOVED((slice) + c.to, IN_LINE(TILE, ALONG_K, line, 0)), c.from + (long)pass * c.line_stride, \
               WIDTH, line, along > 0 ? lines : 0);                                                                \
  }                                                                                                                \
  if ((step) == STEPS - 1) c.from += c.k_stride;

#define FETCH_BOTH(stage, k_left, step) {                                           \
    FETCH(a_copier, A_SLICE(stage), k_left, step, TILE_ROWS, A_ALONG_K, A_WIDTH)    \
    FETCH(b_copier, B_SLICE(stage), k_left, step, TILE_COLUMNS, B_ALONG_K, B_WIDTH) \
    if ((step) == STEPS - 1) END_COPY_GROUP;                                        \
  }

#define START_COPIES(tile, slices)                                                                             \
  Copier a_copier = copier(tile.a, p.a, tile.rows, TILE_ROWS, A_ALONG_K, A_WIDTH);                             \
  Copier b_copier = copier(tile.b, p.b, tile.columns, TILE_COLUMNS, B_ALONG_K, B_WIDTH);                       \
  ROLLED for (int stage = 0; stage < (slices); stage++)                                                        \
    UNROLL for (int step = 0; step < STEPS; step++) FETCH_BOTH(stage, tile.extent - stage * DEPTH, step)

// Each warp sums DOWN x ACROSS blocks of 16 x 8. Its lanes form eight quads of four members.
#define DOWN (WARP_ROWS / 16)
#define ACROSS (WARP_COLUMNS / 8)
#define EACH_SUM UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < ACROSS; j++) UNROLL for (int e = 0; e < 4; e++)

typedef struct { int row, column, quad, member; } Lane;  // the first two are its warp's corner

INLINE Lane own_lane(void) {
  const uint id = get_local_id(0), warp = id / 32, across = TILE_COLUMNS / WARP_COLUMNS;
  const Lane lane = {warp / across * WARP_ROWS, warp % across * WARP_COLUMNS, id % 32 / 4, id % 4};
  return lane;
}

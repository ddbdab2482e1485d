// Products on NVIDIA's matrix units. Slices of the factors are copied to local memory STAGES - 1 steps
// ahead, and each warp loads its next fragments while it multiplies the current ones.
//
// float32 (IS_SPLIT) is split into two TF32 halves and takes three products. The units round toward zero,
// so each slice's sum is added outside them. The split cannot carry infinities or numbers near
// underflow, so the results that those could touch are computed again in plain arithmetic.
//
// A complex product arrives as a real one with twice the columns and twice the summed extent.
#define PARTS (IS_COMPLEX ? 2 : 1)
#define DOWN (WARP_ROWS / 16)
#define ACROSS (WARP_COLUMNS / 8)
#define STEPS (DEPTH / STEP)

// A slice lies in local memory as in global memory, padded so that fragments hit all banks.
#define PITCH(TILE, ALONG_K) (ALONG_K ? DEPTH + 4 : TILE + 32 / (int)sizeof(S))
#define SLICE(TILE, ALONG_K) ((ALONG_K ? TILE : DEPTH) * PITCH(TILE, ALONG_K))
#define PLACE(TILE, ALONG_K, outer, inner) \
  (ALONG_K ? (outer) * PITCH(TILE, ALONG_K) + (inner) : (inner) * PITCH(TILE, ALONG_K) + (outer))
#define A_PLACE(outer, inner) PLACE(TILE_ROWS, A_ALONG_K, outer, inner)
#define B_PLACE(outer, inner) (SLICE(TILE_ROWS, A_ALONG_K) + PLACE(TILE_COLUMNS, B_ALONG_K, outer, inner))
#define STAGE (SLICE(TILE_ROWS, A_ALONG_K) + SLICE(TILE_COLUMNS, B_ALONG_K))
#define OUT_PITCH (TILE_COLUMNS + 8)

// A work-item's part in copying one factor: WIDTH elements of every so many lines, a line being contiguous.
typedef struct { global const S *from; int to, line_stride, k_stride, outer_left, inner; } Copier;

#define LINE(TILE, ALONG_K, WIDTH) ((ALONG_K ? DEPTH : TILE) / WIDTH)
#define LINES_AT_ONCE(TILE, ALONG_K, WIDTH) (GROUP_SIZE / LINE(TILE, ALONG_K, WIDTH))
#define PASSES(TILE, WIDTH) (TILE * DEPTH / WIDTH / GROUP_SIZE)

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

// Start share `share` of STEPS of the copy of one slice, of which `k_left` steps exist.
#define FETCH(c, stage, k_left, share, TILE, ALONG_K, WIDTH)                                                   \
  UNROLL for (int pass = 0; pass < PASSES(TILE, WIDTH); pass++) {                                              \
    if (pass * STEPS / PASSES(TILE, WIDTH) != (share)) continue;                                               \
    const int line = pass * LINES_AT_ONCE(TILE, ALONG_K, WIDTH), inner_left = (k_left) - c.inner;              \
    const int along = ALONG_K ? inner_left : c.outer_left, lines = ALONG_K ? c.outer_left : inner_left;        \
    const int valid = line < lines ? clamp(along, 0, WIDTH) * (int)sizeof(S) : 0;                              \
    COPY_ASYNC((stage) + c.to + line * PITCH(TILE, ALONG_K), c.from + (long)pass * c.line_stride, WIDTH * sizeof(S), valid); \
  }                                                                                                            \
  if ((share) == STEPS - 1) c.from += c.k_stride;

#define FETCH_BOTH(stage, k_left, share) {                                                                     \
    FETCH(a_copier, shared + (stage) * STAGE, k_left, share, TILE_ROWS, A_ALONG_K, A_WIDTH)                    \
    FETCH(b_copier, shared + (stage) * STAGE + B_PLACE(0, 0), k_left, share, TILE_COLUMNS, B_ALONG_K, B_WIDTH) \
    if ((share) == STEPS - 1) END_COPY_GROUP;                                                                  \
  }

#define LOAD_FRAGMENTS(set, stage, step) {                                                                     \
    local const S *slices = shared + (stage) * STAGE;                                                          \
    UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int e = 0; e < STEP / 2; e++)                            \
      a[set][i][e] = slices[a_corner + A_PLACE(i * 16 + e % 2 * 8, (step) * STEP + e / 2 * 4)];                \
    UNROLL for (int j = 0; j < ACROSS; j++) UNROLL for (int e = 0; e < STEP / 4; e++)                          \
      b[set][j][e] = slices[b_corner + B_PLACE(j * 8, (step) * STEP + e * 4)];                                 \
  }

#define EACH_SUM UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < ACROSS; j++) UNROLL for (int e = 0; e < 4; e++)

#if IS_SPLIT
#define SPLIT(x, high, low) { high = (as_uint(x) + 0x1000) & 0xffffe000; low = as_uint(x - as_float(high)); }
// Twice a float's bits, less one, orders magnitudes and puts zero last.
#define ORDERED(x) (as_uint(x) * 2 - 1)
#define LOSES_BITS_BELOW 0x1p-102f

// Note the extreme magnitudes of a slice. Its padding holds zeros.
INLINE void watch(local const S *slices, uint *smallest, float *largest) {
  UNROLL for (int first = 0; first < STAGE / 4; first += GROUP_SIZE) {
    const int index = first + get_local_id(0);
    const float4 x = ((local const float4 *)slices)[first + GROUP_SIZE <= STAGE / 4 ? index : LESSER(index, STAGE / 4 - 1)];
    *smallest = min(min(*smallest, min(ORDERED(x.x), ORDERED(x.y))), min(ORDERED(x.z), ORDERED(x.w)));
    *largest = fmax(fmax(*largest, fmax(fabs(x.x), fabs(x.y))), fmax(fabs(x.z), fabs(x.w)));
  }
}

INLINE float plain_product(global const S *a, const int a_step, global const S *b, const int b_step, const int extent) {
  float total = 0;
  for (int first = 0; first < extent; first += 128) {
    float part = 0;
    for (int k = first; k < LESSER(first + 128, extent); k++) part = fma(a[(long)k * a_step], b[(long)k * b_step], part);
    total += part;
  }
  return total;
}
#endif

KERNEL void gemm(global const S *a_base, global const S *b_base, PARAMETERS, const Product p) {
  local S shared[GREATER(STAGES * STAGE, TILE_ROWS * OUT_PITCH)] ALIGNED(16);
  const uint id = get_local_id(0);
  const int warp = id / 32, quad = id % 32 / 4, member = id % 4;
  const int warp_row = warp / (TILE_COLUMNS / WARP_COLUMNS) * WARP_ROWS;
  const int warp_column = warp % (TILE_COLUMNS / WARP_COLUMNS) * WARP_COLUMNS;
  const int a_corner = A_PLACE(warp_row + quad, member), b_corner = B_PLACE(warp_column + quad, member) - B_PLACE(0, 0);
  int at[RANK];
  const int2 corner = find_tile(g, TILE_ROWS, TILE_COLUMNS / PARTS, at);
  const int rows = g.shape[ROW] - corner.x, columns = (g.shape[COLUMN] - corner.y) * PARTS, extent = summed_extent(p, at);
  global const S *a_start = a_base + (factor_start(p.a, at) + corner.x * p.a.outer);
  global const S *b_start = b_base + (factor_start(p.b, at) + corner.y * PARTS * p.b.outer);
  Copier a_copier = copier(a_start, p.a, rows, TILE_ROWS, A_ALONG_K, A_WIDTH);
  Copier b_copier = copier(b_start, p.b, columns, TILE_COLUMNS, B_ALONG_K, B_WIDTH);

  S sums[DOWN][ACROSS][4], a[2][DOWN][STEP / 2], b[2][ACROSS][STEP / 4];
  EACH_SUM sums[i][j][e] = 0;
#if IS_SPLIT
  local uint extremes[2];
  uint smallest = UINT_MAX;
  float largest = 0;
  if (id < 2) extremes[id] = id ? 0 : UINT_MAX;
  for (int index = id; index < STAGES * STAGE / 4; index += GROUP_SIZE) ((local float4 *)shared)[index] = 0;
  LOCAL_BARRIER;
#endif
  UNROLL for (int stage = 0; stage < STAGES - 1; stage++)
    UNROLL for (int share = 0; share < STEPS; share++) FETCH_BOTH(stage, extent - stage * DEPTH, share)
  AWAIT_COPIES(STAGES - 2);
  LOCAL_BARRIER;
  LOAD_FRAGMENTS(0, 0, 0)

  int reading = 0, writing = STAGES - 1;
  for (int k_left = extent; k_left > 0; k_left -= DEPTH) {
#if IS_SPLIT
    float part[DOWN][ACROSS][4];
    EACH_SUM part[i][j][e] = 0;
    watch(shared + reading * STAGE, &smallest, &largest);
#endif
    UNROLL for (int step = 0; step < STEPS; step++) {
      FETCH_BOTH(writing, k_left - (STAGES - 1) * DEPTH, step)
      if (step == STEPS - 1) {  // the last fragments are in registers, so this stage is free
        AWAIT_COPIES(STAGES - 2);
        LOCAL_BARRIER;
        writing = reading;
        reading = reading == STAGES - 1 ? 0 : reading + 1;
      }
      LOAD_FRAGMENTS((step + 1) % 2, reading, (step + 1) % STEPS)
#if IS_SPLIT
      uint b_high[ACROSS][2], b_low[ACROSS][2];
      UNROLL for (int j = 0; j < ACROSS; j++) UNROLL for (int e = 0; e < 2; e++) SPLIT(b[step % 2][j][e], b_high[j][e], b_low[j][e])
      UNROLL for (int i = 0; i < DOWN; i++) {
        uint a_high[4], a_low[4];
        UNROLL for (int e = 0; e < 4; e++) SPLIT(a[step % 2][i][e], a_high[e], a_low[e])
        UNROLL for (int j = 0; j < ACROSS; j++) MMA(part[i][j], a_low, b_high[j]);
        UNROLL for (int j = 0; j < ACROSS; j++) MMA(part[i][j], a_high, b_low[j]);
        UNROLL for (int j = 0; j < ACROSS; j++) MMA(part[i][j], a_high, b_high[j]);
      }
#else
      UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < ACROSS; j++) MMA(sums[i][j], a[step % 2][i], b[step % 2][j]);
#endif
    }
#if IS_SPLIT
    EACH_SUM sums[i][j][e] += part[i][j][e];
#endif
  }

  // The sums pass through local memory, so that the formula reads and writes whole rows.
  AWAIT_COPIES(0);
  LOCAL_BARRIER;
  EACH_SUM shared[(warp_row + i * 16 + quad + e / 2 * 8) * OUT_PITCH + warp_column + j * 8 + 2 * member + e % 2] = sums[i][j][e];
#if IS_SPLIT
  int is_finite = 1;
  EACH_SUM is_finite &= fabs(sums[i][j][e]) < INFINITY;
  if (smallest < ORDERED(LOSES_BITS_BELOW) || !is_finite) atomic_min(extremes, is_finite ? smallest : 0);
  LOCAL_BARRIER;
  const int needs_care = extremes[0] != UINT_MAX;
  if (needs_care) atomic_max(extremes + 1, as_uint(largest));
  LOCAL_BARRIER;
  if (needs_care) {
    // A tiny factor is off by up to 2^-136, which is below rounding for a sum above this.
    const float trusted = as_float(extremes[1]) * 0x1p-110f * extent;
    ROLLED for (int index = id; index < TILE_ROWS * TILE_COLUMNS; index += GROUP_SIZE) {
      const int row = index / TILE_COLUMNS, column = index % TILE_COLUMNS;
      const float size = fabs(shared[row * OUT_PITCH + column]);
      if (row < rows && column < columns && !(size > trusted && size < INFINITY))
        shared[row * OUT_PITCH + column] =
            plain_product(a_start + row * p.a.outer, p.a.inner, b_start + column * p.b.outer, p.b.inner, extent);
    }
  }
#endif
  LOCAL_BARRIER;

#define LINES (GROUP_SIZE / (TILE_COLUMNS / PARTS))
  const int column = id % (TILE_COLUMNS / PARTS), height = LESSER(rows, TILE_ROWS);
  if (column * PARTS >= columns) return;
  at[COLUMN] = corner.y + column;
  ROLLED for (int first = id / (TILE_COLUMNS / PARTS); first < height; first += EACH * LINES) {
    Results results[EACH];
    UNROLL for (int e = 0; e < EACH; e++) {
      const int row = first + e * LINES < height ? first + e * LINES : first;
      at[ROW] = corner.x + row;
      results[e] = compute(ARGUMENTS, at, ((local const T *)(shared + row * OUT_PITCH))[column]);
    }
    UNROLL for (int e = 0; e < EACH; e++) {
      at[ROW] = corner.x + first + e * LINES;
      if (first + e * LINES < height) store(ARGUMENTS, at, results[e]);
    }
  }
}

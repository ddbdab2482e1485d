// float32 on matrix units: each factor is split into two TF32 halves, and three products are summed.
// The units round toward zero, so each slice's sum is added outside them. The split cannot carry infinities
// or numbers near underflow, so the results that those could touch are computed again in plain arithmetic.
#define SPLIT(x, high, low) { high = (as_uint(x) + 0x1000) & 0xffffe000; low = as_uint(x - as_float(high)); }
// Twice a float's bits, less one, orders magnitudes and puts zero last.
#define ORDERED(x) (as_uint(x) * 2 - 1)
#define LOSES_BITS_BELOW 0x1p-102f

// The magnitudes of the factors that a work-item has seen. Between them, a work-group's must see all.
typedef struct { uint smallest; float largest; } Extremes;

INLINE void watch(Extremes *seen, const float4 x) {
  seen->smallest = min(min(seen->smallest, min(ORDERED(x.x), ORDERED(x.y))), min(ORDERED(x.z), ORDERED(x.w)));
  seen->largest = fmax(fmax(seen->largest, fmax(fabs(x.x), fabs(x.y))), fmax(fabs(x.z), fabs(x.w)));
}

INLINE float plain_product(global const S *a, const int a_step, global const S *b, const int b_step, const int extent) {
  float total = 0;
  ROLLED for (int first = 0; first < extent; first += 128) {
    float part = 0;
    ROLLED for (int k = first; k < LESSER(first + 128, extent); k++) part = fma(a[(long)k * a_step], b[(long)k * b_step], part);
    total += part;
  }
  return total;
}

// As `lay_out_sums`, with the doubtful ones computed again. `notes` has room for two.
INLINE void lay_out_mended_sums(local float *out, local uint *notes, const Lane lane, float sums[DOWN][ACROSS][4],
                                const Extremes seen, const Tile tile, const Product p) {
  local uint *needs_care = notes, *largest = notes + 1;
  const uint id = get_local_id(0);
  if (id < 2) notes[id] = 0;
  lay_out_sums(out, lane, sums);
  float nan_if_not_finite = 0;
  EACH_SUM nan_if_not_finite = fma(sums[i][j][e], 0.0f, nan_if_not_finite);
  if (seen.smallest < ORDERED(LOSES_BITS_BELOW) || nan_if_not_finite != 0) atomic_max(needs_care, 1u);
  LOCAL_BARRIER;
  if (!*needs_care) return;
  atomic_max(largest, as_uint(seen.largest));
  LOCAL_BARRIER;
  // A tiny factor is off by up to 2^-136, which is below rounding for a sum above this.
  const float trusted = as_float(*largest) * 0x1p-110f * tile.extent;
  ROLLED for (int index = id; index < TILE_ROWS * TILE_COLUMNS; index += GROUP_SIZE) {
    const int row = index / TILE_COLUMNS, column = index % TILE_COLUMNS;
    const float size = fabs(out[row * OUT_PITCH + column]);
    if (row < tile.rows && column < tile.columns && !(size > trusted && size < INFINITY))
      out[row * OUT_PITCH + column] =
          plain_product(tile.a + row * p.a.outer, p.a.inner, tile.b + column * p.b.outer, p.b.inner, tile.extent);
  }
}

// Products on a CPU. Each work-item is a worker that takes blocks of the result in turn, packs the
// factors into its own scratch so that they stream from the caches, and keeps MR x NR sums in registers.
//
// S is the scalar and V a vector of W of them. A complex product runs as a real one: A's rows are
// read as they lie, and each element of B becomes the 2 x 2 matrix that multiplies by it.
#pragma OPENCL FP_CONTRACT ON
#define NR (NV * W)
#define PARTS (IS_COMPLEX ? 2 : 1)
#define LINE (64 / (int)sizeof(S))

// OpenCL's own `prefetch` does nothing on a CPU, and its `vload` is a call.
#if defined(__x86_64__) || defined(__aarch64__)
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address))
#else
#define PREFETCH(address)
#endif
typedef struct __attribute__((packed)) { V vector; } Unaligned;

typedef struct { int block_rows, block_columns, panel_rows, depth, blocks, workers, per_worker; } Sizes;

// Where a factor lies across the summed axis, it is packed a few steps at a time, so that reads stay near each other.
INLINE int steps_together(const Factor f, const int steps) { return f.outer == 1 ? 8 : steps; }

// MR rows at a time, interleaved. `depth` counts scalars.
INLINE void pack_a(global const S *a, const Factor f, const int rows, const int depth, global S *packed) {
  const int steps = depth / PARTS, together = steps_together(f, steps);
  const long step = (long)f.inner * PARTS;
  for (int first = 0; first < steps; first += together)
    for (int top = 0; top < rows; top += MR) {
      global const S *row[MR];
      UNROLL for (int r = 0; r < MR; r++) row[r] = a + (long)LESSER(top + r, rows - 1) * f.outer * PARTS;
      global S *panel = packed + top * depth;
      ROLLED for (long k = first; k < LESSER(first + together, steps); k++) {
        // Of the next steps, or else of each of the next rows in turn.
        PREFETCH(row[0] + k * step + (f.outer == 1 ? together * step : (MR + k % 8) * f.outer * PARTS));
        UNROLL for (int part = 0; part < PARTS; part++)
          UNROLL for (int r = 0; r < MR; r++) panel[(k * PARTS + part) * MR + r] = row[r][k * step + part];
      }
    }
}

// NR scalar columns at a time.
INLINE void pack_b(global const S *b, const Factor f, const int columns, const int depth, global S *packed) {
  const int steps = depth / PARTS, together = steps_together(f, steps);
  for (int first = 0; first < steps; first += together)
    for (int left = 0; left < columns; left += NR / PARTS) {
      global S *panel = packed + left * PARTS * depth;
      const int last = LESSER(first + together, steps);
      if (!IS_COMPLEX && f.outer == 1 && left + NR <= columns) {
        for (int k = first; k < last; k++)
          UNROLL for (int v = 0; v < NV; v++) ((global V *)panel)[k * NV + v] = ((global const Unaligned *)(b + (long)k * f.inner + left))[v].vector;
        continue;
      }
      for (int j = 0; j < NR / PARTS; j++) {
        global const S *column = b + (long)LESSER(left + j, columns - 1) * f.outer * PARTS;
        for (int k = first; k < last; k++) {
          global const S *z = column + (long)k * f.inner * PARTS;
          global S *to = panel + k * PARTS * NR + j * PARTS;
          to[0] = z[0];
#if IS_COMPLEX
          to[1] = z[1], to[NR] = -z[1], to[NR + 1] = z[0];
#endif
        }
      }
    }
}

INLINE void multiply_panels(global const S *a, global const V *b, const int depth, global V *sums, const int stride, const int adds) {
  UNROLL for (int r = 0; r < MR; r++) UNROLL for (int j = 0; j < NR; j += LINE) PREFETCH((global S *)(sums + r * stride) + j);
  V c[MR][NV];
  UNROLL for (int r = 0; r < MR; r++) UNROLL for (int v = 0; v < NV; v++) c[r][v] = 0;
  _Pragma("unroll 4") for (int k = 0; k < depth; k++, a += MR, b += NV)
    UNROLL for (int r = 0; r < MR; r++) UNROLL for (int v = 0; v < NV; v++) c[r][v] = MULTIPLY_ADD((V)a[r], b[v], c[r][v]);
  if (adds) {
    UNROLL for (int r = 0; r < MR; r++) UNROLL for (int v = 0; v < NV; v++) c[r][v] = ADD(c[r][v], sums[r * stride + v]);
  }
  UNROLL for (int r = 0; r < MR; r++) UNROLL for (int v = 0; v < NV; v++) sums[r * stride + v] = c[r][v];
}

KERNEL void gemm(global const S *a_base, global const S *b_base, global S *scratch, PARAMETERS, const Product p, const Sizes s) {
  const int worker = get_global_id(0);
  const int stride = s.block_columns * PARTS + NR;  // off the powers of two, which collide in the caches
  global S *packed_b = scratch + (long)worker * s.per_worker;
  global S *all_sums = packed_b + s.block_columns * PARTS * s.depth * PARTS;
  global S *packed_a = all_sums + (p.k_span > s.depth ? s.block_rows : s.panel_rows) * stride;
  const int down = (g.shape[ROW] + s.block_rows - 1) / s.block_rows;
  const int across = (g.shape[COLUMN] + s.block_columns - 1) / s.block_columns;

  for (int block = worker; block < s.blocks; block += s.workers) {
    int at[RANK];
    unravel(g, block / (down * across), 0, ROW, NO_AXIS, at);
    const int top = block / across % down * s.block_rows, rows = LESSER(s.block_rows, g.shape[ROW] - top);
    const int left = block % across * s.block_columns, columns = LESSER(s.block_columns, g.shape[COLUMN] - left);
    global const S *a = a_base + (long)(factor_start(p.a, at) + top * p.a.outer) * PARTS;
    global const S *b = b_base + (long)(factor_start(p.b, at) + left * p.b.outer) * PARTS;
    const int extent = summed_extent(p, at);

    for (int k = 0; k < extent; k += s.depth) {
      const int depth = LESSER(s.depth, extent - k) * PARTS;
      pack_b(b + (long)k * p.b.inner * PARTS, p.b, columns, depth, packed_b);
      for (int first = 0; first < rows; first += s.panel_rows) {
        const int height = LESSER(s.panel_rows, rows - first);
        global S *sums = all_sums + (extent > s.depth ? first * stride : 0);
        pack_a(a + ((long)first * p.a.outer + (long)k * p.a.inner) * PARTS, p.a, height, depth, packed_a);
        const int share = LESSER((NR * depth * MR / height + LINE - 1) / LINE, 16) * LINE;
        for (int j = 0; j < columns * PARTS; j += NR)
          for (int i = 0, fetched = 0; i < height; i += MR) {
            // Each step brings a share of B's next panel nearer.
            for (int end = fetched + share; fetched < end; fetched += LINE) PREFETCH(packed_b + (j + NR) * depth + fetched);
            multiply_panels(packed_a + i * depth, (global const V *)(packed_b + j * depth), depth,
                            (global V *)(sums + i * stride + j), stride / W, k > 0);
          }
        if (k + s.depth < extent) continue;
        for (int i = 0; i < height; i++)
          for (int j = 0; j < columns; j += RUN) {
            at[ROW] = top + first + i, at[COLUMN] = left + j;
            run(ARGUMENTS, at, LESSER(RUN, columns - j), (global const T *)(sums + i * stride) + j);
          }
      }
    }
  }
}

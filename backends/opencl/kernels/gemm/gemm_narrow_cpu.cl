// Products on a CPU with so few columns that packing A would not pay. A worker packs B, and reads A where it lies.
// A task is up to ROWS rows of one matrix. The names and the complex products are those of gemm_cpu.cl.
#pragma OPENCL FP_CONTRACT ON
#define MR 4
#define NV 2
#define PARTS (IS_COMPLEX ? 2 : 1)
#define ROOM 1024  // vectors of packed B

#ifdef __x86_64__
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address))
#else
#define PREFETCH(address)
#endif
typedef struct __attribute__((packed)) { V vector; } Unaligned;
typedef struct { int tasks, per_worker; } Sizes;

// Each row of B fills the start of `width` vectors. The lanes after it give sums that nothing reads.
INLINE void pack_b(global const S *b, const Factor f, const int columns, const int steps, const int width, V *packed) {
  const int whole = !IS_COMPLEX && f.outer == 1 ? columns / W : 0;
  ROLLED for (int i = 0; i < whole; i++)
    for (long k = 0; k < steps; k++) packed[k * width + i] = ((global const Unaligned *)(b + k * f.inner))[i].vector;
  ROLLED for (long j = whole * W; j < columns; j++)
    ROLLED for (long k = 0; k < steps; k++) {
      global const S *z = b + (j * f.outer + k * f.inner) * PARTS;
      S *to = (S *)(packed + k * PARTS * width) + j * PARTS;
      to[0] = z[0];
#if IS_COMPLEX
      to[1] = z[1], to[width * W] = -z[1], to[width * W + 1] = z[0];
#endif
    }
}

INLINE void multiply_rows(global const S *a, const Factor f, const int rows, const V *packed, const int steps, const int width,
                          global V *sums, const int adds) {
  global const S *row[MR];
  UNROLL for (int r = 0; r < MR; r++) row[r] = a + (long)LESSER(r, rows - 1) * f.outer * PARTS;
  ROLLED for (int left = 0; left < width; left += NV) {
    V c[MR][NV];
    UNROLL for (int r = 0; r < MR; r++) UNROLL for (int i = 0; i < NV; i++) c[r][i] = 0;
    const V *b = packed + left;
    ROLLED for (long k = 0, place = 0; k < steps; k++, place += (long)f.inner * PARTS) {
      PREFETCH(row[0] + (MR + (k & (MR - 1))) * f.outer * PARTS + place);  // of each of the next rows in turn
      UNROLL for (int part = 0; part < PARTS; part++, b += width)
        UNROLL for (int r = 0; r < MR; r++)
          UNROLL for (int i = 0; i < NV; i++) c[r][i] = MULTIPLY_ADD((V)row[r][place + part], b[i], c[r][i]);
    }
    global V *to = sums + left;
    if (adds) {
      UNROLL for (int r = 0; r < MR; r++) UNROLL for (int i = 0; i < NV; i++) c[r][i] = ADD(c[r][i], to[r * width + i]);
    }
    UNROLL for (int r = 0; r < MR; r++) UNROLL for (int i = 0; i < NV; i++) to[r * width + i] = c[r][i];
  }
}

KERNEL void gemm(global const S *a_base, global const S *b_base, global V *scratch, PARAMETERS, const Product p, const Sizes s) {
  const int worker = get_global_id(0), columns = g.shape[COLUMN];
  const int width = (columns * PARTS + NV * W - 1) / (NV * W) * NV, deepest = LESSER(ROOM / width, 256) / PARTS;
  const int first = worker * s.per_worker, down = (g.shape[ROW] + ROWS - 1) / ROWS;
  V packed[ROOM];
  global V *sums = scratch + worker * ROWS * width;
  for (int i = 0; i < LESSER(deepest, p.k_span) * PARTS * width; i++) packed[i] = 0;
  global const S *in_room = 0;

  int matrix = first / down, top = first % down * ROWS;
  for (int task = first; task < LESSER(first + s.per_worker, s.tasks); task++) {
    int at[RANK];
    unravel(g, matrix, 0, ROW, NO_AXIS, at);
    const int rows = LESSER(ROWS, g.shape[ROW] - top), extent = summed_extent(p, at);
    for (int k = 0; k < extent; k += deepest) {
      const int steps = LESSER(deepest, extent - k);
      global const S *a = a_base + (factor_start(p.a, at) + (long)top * p.a.outer + (long)k * p.a.inner) * PARTS;
      global const S *b = b_base + (factor_start(p.b, at) + (long)k * p.b.inner) * PARTS;
      if (b != in_room || extent > deepest || p.is_split) pack_b(in_room = b, p.b, columns, steps, width, packed);
      for (int i = 0; i < rows; i += MR)
        multiply_rows(a + (long)i * p.a.outer * PARTS, p.a, rows - i, packed, steps, width, sums + i * width, k > 0);
    }
    for (int i = 0; i < rows; i++) {
      at[ROW] = top + i, at[COLUMN] = 0;
      run(ARGUMENTS, at, columns, (global const T *)(sums + i * width));
    }
    if ((top += ROWS) >= g.shape[ROW]) top = 0, matrix++;
  }
}

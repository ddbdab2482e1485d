// The NVIDIA instructions that products need. A `local` pointer's value is its shared address.

// Copy `width` scalars in the background, or write zeros if `line` is not below `lines`.
#define COPY_ASYNC(to, from, width, line, lines) do {                                                        \
    if (width > 1) COPY_THROUGH("cg", to, from, 16, line, lines);                                            \
    else COPY_THROUGH("ca", to, from, sizeof(S), line, lines);                                               \
  } while (0)
#define COPY_THROUGH(cache, to, from, bytes, line, lines)                                                    \
  asm volatile("{ .reg .pred absent; setp.ge.s32 absent, %3, %4;"                                            \
               "  cp.async." cache ".shared.global [%0], [%1], %2, absent; }"                                \
               :: "r"((uint)(ulong)(to)), "l"(from), "n"(bytes), "r"(line), "r"(lines) : "memory")
#define END_COPY_GROUP asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(groups_left) asm volatile("cp.async.wait_group %0;" :: "n"(groups_left) : "memory")

// A warp adds a (16 x STEP) times b (STEP x 8) to c. Lane 4g + t holds the elements
// a[e] = (g + e % 2 * 8, t + e / 2 * 4), b[e] = (t + e * 4, g) and c[e] = (g + e / 2 * 8, 2t + e % 2).
#if IS_SPLIT
#define MMA(c, a, b)                                                                                         \
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
#elif HAS_ONLY_8_ROWS
#define MMA_8_ROWS(c0, c1, a, b) \
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1},{%2},{%3},{%0,%1};" : "+d"(c0), "+d"(c1) : "d"(a), "d"(b))
#define MMA(c, a, b) UNROLL for (int e = 0; e < STEP / 2; e++) MMA_8_ROWS(c[e % 2 * 2], c[e % 2 * 2 + 1], a[e], b[e / 2])
#elif STEP == 8
#define MMA(c, a, b)                                                                                         \
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"  \
      : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])                                                       \
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]))
#else
#define MMA(c, a, b)                                                                                         \
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3};"           \
      : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3]) : "d"(a[0]), "d"(a[1]), "d"(b[0]))
#endif

// The instructions that only Hopper has. The OpenCL compiler refuses them, so they go through it as
// comments, which programs.py then turns into code.
#define HOPPER(instruction) "//sm_90a " instruction "\n"
// Until then the kernel ends here, so no time goes on assembling the rest.
#define NEEDS_HOPPER asm volatile("exit; " HOPPER(""))
#define SHOW_STORES_TO_UNITS asm volatile(HOPPER("fence.proxy.async.shared::cta;") ::: "memory")
#define BEGIN_MMAS asm volatile(HOPPER("wgmma.fence.sync.aligned;") ::: "memory")
#define END_MMAS asm volatile(HOPPER("wgmma.commit_group.sync.aligned;") ::: "memory")
#define AWAIT_MMAS asm volatile(HOPPER("wgmma.wait_group.sync.aligned 0;") ::: "memory")
// These keep the compiler from moving work on registers to the wrong side of BEGIN_MMAS and AWAIT_MMAS.
#define SHOW_TO_UNITS(a) asm volatile("" : "+r"(a[0]), "+r"(a[1]), "+r"(a[2]), "+r"(a[3]))
#define WRITTEN_BY_UNITS(x) asm volatile("" : "+f"(x) :: "memory")

#define BLOCK(c, j) "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3])
#define BLOCKS(c, j) BLOCK(c, j), BLOCK(c, j + 1), BLOCK(c, j + 2), BLOCK(c, j + 3)
#define SUMS_0 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define SUMS_1 "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define SUMS_2 "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define SUMS_3 "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#if TILE_COLUMNS == 128
#define GROUP_SUMS(c) BLOCKS(c, 0), BLOCKS(c, 4), BLOCKS(c, 8), BLOCKS(c, 12)
#define GROUP_OPERANDS "128k8.f32.tf32.tf32 {" SUMS_0 "," SUMS_1 "," SUMS_2 "," SUMS_3 "}, {%64,%65,%66,%67}, %68, %69"
#elif TILE_COLUMNS == 64
#define GROUP_SUMS(c) BLOCKS(c, 0), BLOCKS(c, 4)
#define GROUP_OPERANDS "64k8.f32.tf32.tf32 {" SUMS_0 "," SUMS_1 "}, {%32,%33,%34,%35}, %36, %37"
#else
#define GROUP_SUMS(c) BLOCKS(c, 0)
#define GROUP_OPERANDS "32k8.f32.tf32.tf32 {" SUMS_0 "}, {%16,%17,%18,%19}, %20, %21"
#endif

// Tells the units of 8 of the 32 floats in each line of a slice: their address in units of 16 bytes, that eight
// lines take 64 such units, and that lines are permuted as in gemm_slices.cl.
#define DESCRIBE(slice, step) (0x4000004000000000ul | ((uint)(ulong)(slice) / 16 % 0x4000 + (2 * (step) + 0x10000)))

// Four warps start to multiply a (64 x 8) by step `step` of the slice b, into c or, if `adds`, onto it.
// Each holds 16 rows of a and of c, as for MMA.
#define GROUP_MMA(c, a, b, step, adds)                                                \
  asm volatile(HOPPER("wgmma.mma_async.sync.aligned.m64n" GROUP_OPERANDS ", 1, 1;")   \
               : GROUP_SUMS(c) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(DESCRIBE(b, step)), "n"(adds) : "memory")

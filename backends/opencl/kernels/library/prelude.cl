// a * b + c rounds twice, as in NumPy. Products turn contraction on for their inner loops.
#pragma OPENCL FP_CONTRACT OFF
#ifndef INLINE
#define INLINE static inline __attribute__((always_inline))
#endif
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define LOCAL_BARRIER barrier(CLK_LOCAL_MEM_FENCE)
// These are never calls, which would stop a CPU compiler from vectorising the loop around them.
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
// Lanes are independent even where a result overwrites an input, which the compiler cannot know.
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")

// Arithmetic for linear algebra kernels, the same for real and complex T.
#pragma OPENCL FP_CONTRACT ON
#define ZERO ((T)(0))
#if defined(__x86_64__) || defined(__aarch64__)
#define ABS(x) ((R)__builtin_fabs(x))  // PoCL makes a call of fabs
#else
#define ABS(x) fabs(x)
#endif
#if IS_COMPLEX
#define FROM_REAL(x) ((T)((x), 0))
#define REAL_PART(z) ((z).x)
#define CONJUGATE(z) ((T)((z).x, -(z).y))
#define TIMES(a, b) multiply_T(a, b)
#define OVER(a, b) divide_T(a, b)
#define MAGNITUDE(z) (ABS((z).x) + ABS((z).y))  // as LAPACK compares pivots
#else
#define FROM_REAL(x) (x)
#define REAL_PART(z) (z)
#define CONJUGATE(z) (z)
#define TIMES(a, b) ((a) * (b))
#define OVER(a, b) ((a) / (b))
#define MAGNITUDE(z) ABS(z)
#endif

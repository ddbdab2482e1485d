// What the kernels for eigenvalues and singular values share. EPSILON and TINY describe R.
#define SYNC if (GROUP_SIZE > 1) BARRIER
#define ONE FROM_REAL((R)1)
#if IS_COMPLEX
#define SQUARED(z) ((z).x * (z).x + (z).y * (z).y)
#else
#define SQUARED(z) ((z) * (z))
#endif

// With v = (1, scale x[1:]), the adjoint of I - tau v v^H takes x to the real (beta, 0, ...), as in LAPACK.
typedef struct { T tau, scale; R beta; } Reflector;

// From x[0] and the squared length of the rest. Matrices are scaled, so a rest whose square underflows counts as zero.
INLINE Reflector reflector(const T alpha, const R tail) {
  Reflector h = {ZERO, ZERO, REAL_PART(alpha)};
  const T imaginary = alpha - FROM_REAL(h.beta);
  if (tail + SQUARED(imaginary) > TINY / EPSILON) {
    h.beta = -copysign(sqrt(SQUARED(alpha) + tail), h.beta);
    h.tau = (FROM_REAL(h.beta) - alpha) / h.beta;
    h.scale = OVER(ONE, alpha - FROM_REAL(h.beta));
  }
  return h;
}

// A lone work-item's loop, whose sums may be taken in any fixed order.
#if GROUP_SIZE == 1 && !IS_COMPLEX
#define VECTORISED INDEPENDENT
#else
#define VECTORISED
#endif

// Reduce `value` over the work-group with `+=` or `*=`, and give the result to all. `shared` has GROUP_SIZE places.
#if GROUP_SIZE == 1
#define REDUCE(value, by, shared)
#else
#define REDUCE_WIDTH LESSER(GROUP_SIZE, 16)
#define REDUCE(value, by, shared) {                                              \
    const int own = get_local_id(0);                                           \
    shared[own] = value;                                                       \
    LOCAL_BARRIER;                                                             \
    if (own < REDUCE_WIDTH) {                                                    \
      for (int k = own + REDUCE_WIDTH; k < GROUP_SIZE; k += REDUCE_WIDTH) value by shared[k]; \
      shared[own] = value;                                                     \
    }                                                                          \
    LOCAL_BARRIER;                                                             \
    value = shared[0];                                                         \
    for (int k = 1; k < REDUCE_WIDTH; k++) value by shared[k];                   \
    LOCAL_BARRIER;                                                             \
  }
#endif

// Numbers in order, as integers in order. Halving an interval of those ends within BITS steps, whatever its scale.
#define KEY_OF(x) ((x) < 0 ? -AS_KEY(-(x)) : AS_KEY(x))
#define NUMBER_OF(key) ((key) < 0 ? -AS_NUMBER(-(key)) : AS_NUMBER(key))
#define MIDDLE(low, high) (((low) >> 1) + ((high) >> 1) + ((low) & (high) & 1))

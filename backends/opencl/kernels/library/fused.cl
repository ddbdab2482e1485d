// Complex operations as NumPy's vector loops round them, on a processor with fused multiply-adds.

#if defined(__FMA__)  // a CPU's library functions are slow calls
#define BUILTIN(name) C(__builtin_##name)
#else
#define BUILTIN(name) name
#endif

INLINE T fused_product_T(const T a, const T b) {
  return (T)(BUILTIN(fma)(a.x, b.x, -(a.y * b.y)), BUILTIN(fma)(a.x, b.y, a.y * b.x));
}

INLINE R fused_size_T(const T z) {
  const R a = BUILTIN(fabs)(z.x), b = BUILTIN(fabs)(z.y), large = a > b ? a : b, small = a > b ? b : a;
  const R ratio = large == 0 ? small : small / large;
  return a == INFINITY || b == INFINITY ? INFINITY : large * BUILTIN(sqrt)(BUILTIN(fma)(ratio, ratio, 1));
}

#undef BUILTIN

// Special functions that OpenCL lacks, or defines otherwise than SciPy.

// Near one half, the logarithm of the odds would lose the small difference from one.
INLINE T logit_T(const T p) { return p > C(0.25) && p < C(0.75) ? 2 * atanh(2 * p - 1) : log(p / (1 - p)); }

INLINE T gammaln_T(const T x) {
  if (isinf(x)) return x;
  return x <= 0 && x == floor(x) ? INFINITY : lgamma(x);
}

INLINE T gamma_T(const T x) {
  if (x == 0) return 1 / x;
  return x < 0 && x == floor(x) ? NAN : x == INFINITY ? x : tgamma(x);
}

// The modified Bessel function of the first kind and order zero. Both series have only positive terms.

INLINE T i0_T(const T signed_x) {
  const T x = fabs(signed_x);
  const T negligible = sizeof(T) == 4 ? C(1e-8) : C(1e-17);
  T sum = 1, term = 1;
  // Below this, the asymptotic series starts to grow before its terms are negligible.
  if (x < (sizeof(T) == 4 ? 10 : 20)) {
    for (int k = 1; term > negligible * sum; k++) {
      const T ratio = x / (2 * k);
      term *= ratio * ratio;
      sum += term;
    }
    return sum;
  }
  for (int k = 1; term > negligible; k++) {
    term *= (2 * k - 1) * (2 * k - 1) / (8 * k * x);
    sum += term;
  }
  return exp(x) * (sum / sqrt(C(6.28318530717958647693) * x));
}

// Products on a GPU that would leave most of a tile empty. A work-item sums one element, from factors in the cache.
#pragma OPENCL FP_CONTRACT ON

typedef struct { uint elements; } Sizes;

KERNEL void gemm(global const S *a_base, global const S *b_base, PARAMETERS, const Product p, const Sizes s) {
  if (get_global_id(0) >= s.elements) return;
  int at[RANK];
  unravel(g, get_global_id(0), 0, RANK, NO_AXIS, at);
  const int a_start = factor_start(p.a, at) + at[ROW] * p.a.outer, b_start = factor_start(p.b, at) + at[COLUMN] * p.b.outer;
  S sum = (S)(0);
  const int terms = summed_extent(p, at);
  _Pragma("unroll 4") for (int k = 0; k < terms; k++) {
    const S left = a_base[a_start + k * p.a.inner], right = b_base[b_start + k * p.b.inner];
    sum = MULTIPLY_ADD(left, right, sum);
  }
  store(ARGUMENTS, at, compute(ARGUMENTS, at, (T)sum));
}

// One Householder step towards a tridiagonal or bidiagonal matrix is a kernel of dot products, then `tridiagonal_update`.
// See kernels/spectral/tridiagonal.py. The current matrix is M - sum over k < depth of left_k right_k^T, and x is the conjugate of
// its row `top - 1`. The step reflects columns from `head` on, and touches rows from `top` on.
typedef struct {
  int n, work_stack, left, right, x, next_x, head, top, depth, step;
  int dots_stack, shares, forms, groups;
} Sizes;

// Rows of the workspace. `left`, `right` and the two places for x lie after these.
#define MIRROR 0  // conj(x)
#define EDGE n    // M's column `head`
// All dots are with x after `head`. These are of each right_k, then of conj(x), then of a Hermitian M's row `head`.
#define PANEL_DOTS (2 * n)

// The dots of M's rows have a buffer of their own, as the sum of `shares` rows. If M is Hermitian, numbers that add up
// to x^H M x follow those.
#define SHARE(k) (dots + (k) * n)
#define FORMS SHARE(s.shares)

#if GROUP_SIZE == 1
#define SEVERAL_AT_ONCE VECTORISED
#else
#define SEVERAL_AT_ONCE _Pragma("unroll 4")
#endif

// For a Hermitian M, a work-item's part of one of the panel's dots. The last of them also copies the edge.
INLINE T panel_dot(global const T *m, global T *work, const Sizes s, const int k) {
  const int n = s.n;
  global const T *row = k < s.depth ? work + s.right + k * n : k == s.depth ? work + MIRROR : m + s.head * n;
  T sum = ZERO;
  SEVERAL_AT_ONCE for (int c = s.head + 1 + get_local_id(0); c < n; c += GROUP_SIZE)
    sum += TIMES(row[c], work[s.x + c]);
  if (k > s.depth) {
    SEVERAL_AT_ONCE for (int c = s.head + get_local_id(0); c < n; c += GROUP_SIZE) work[EDGE + c] = CONJUGATE(row[c]);
  }
  return sum;
}

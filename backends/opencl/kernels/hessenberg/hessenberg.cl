// One Householder step towards a Hessenberg matrix is `hessenberg_reflector`, then `hessenberg_dots`.
// See kernels/hessenberg/reduction.py. The panel has `depth` reflectors so far, which touch the rows from `top` on.
typedef struct { int n, top, depth, groups; } Sizes;

// A matrix's workspace has DEPTH rows for the columns of each of these.
#define WORK(k) (works + (matrix * 4 + (k)) * DEPTH * s.n)
#define V WORK(0)
#define W WORK(1)
#define Y WORK(2)
#define FINISHED WORK(3)

// A dot product is shared by the LANES neighbouring work-items of a team.
#define TEAMS (GROUP_SIZE / LANES)
#define LANE ((int)get_local_id(0) % LANES)
#define TEAM ((int)get_local_id(0) / LANES)
#if GROUP_SIZE == 1
#define SEVERAL_AT_ONCE VECTORISED
#else
#define SEVERAL_AT_ONCE _Pragma("unroll 8")
#endif

// The team's first lane gets the sum of all its lanes' parts.
INLINE T team_sum(T part, local T *shared) {
#if LANES > 1
  shared[get_local_id(0)] = part;
  LOCAL_BARRIER;
  if (LANE == 0) for (int k = 1; k < LANES; k++) part += shared[get_local_id(0) + k];
  LOCAL_BARRIER;
#endif
  return part;
}

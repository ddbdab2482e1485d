// What the kernels of one level of divide and conquer share. See kernels/spectral/divide_and_conquer.py.
// The roots x of 1 + sum of z_i^2 / (p_i - x) lie between the poles p_i, which are d_i, or d_i^2 if `squares`.
typedef struct { int size, child, squares, is_left; } Sizes;

// A block has `count` columns. Its tables hold the true numbers over 2^exponent.
typedef struct { int count, roots, rotations, exponent; } Summary;

#define TABLES global R *all_numbers, global int *all_indices, global Summary *summaries
#define FIND_TABLES(block)                                          \
  global R *numbers = all_numbers + (block) * NUMBER_ROWS * s.size; \
  global int *indices = all_indices + (block) * INDEX_ROWS * s.size

// The entries that have roots come first, by rising d, and the deflated ones after them.
#define D(i) numbers[i]
#define Z(i) numbers[s.size + (i)]
#define COSINE(k) numbers[2 * s.size + (k)]
#define SINE(k) numbers[3 * s.size + (k)]
#define OFFSET(j) numbers[4 * s.size + (j)]  // from the nearer pole, so that the distance from every pole is accurate
#define WEIGHT(i) numbers[5 * s.size + (i)]
#define VALUE(j) numbers[6 * s.size + (j)]
#define PLACE(i) indices[i]
#define ROTATED(k, which) indices[(1 + which) * s.size + (k)]

// Where a vector has its entry for column i of the two halves.
#define PLACE_OF(i) ((i) < s.child ? (i) : (s.size - 1) * s.child + (i))
#define NULL_VALUE ((R)-1)  // stands for the null vector among singular values, and sorts first
#define MINE(i, from, to) for (int i = (from) + get_local_id(0); i < (to); i += GROUP_SIZE)

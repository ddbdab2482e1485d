// The merge of divide and conquer, with a work-group for each root, weight or vector. See launch/secular.py.
// The roots x of 1 + sum of z_i^2 / (p_i - x) lie between the poles p_i, which are d_i, or d_i^2 if `squares`.
// Each is kept as an offset from the nearer pole, so that its distance from every pole is accurate.
typedef struct { int pitch, count, squares, order, is_left, first_rotation, rotations; } Sizes;

// Rows of `numbers`, and of `indices`.
#define D(i) numbers[i]
#define Z(i) numbers[s.pitch + (i)]
#define COSINE(i) numbers[2 * s.pitch + (i)]
#define SINE(i) numbers[3 * s.pitch + (i)]
#define OFFSET(j) numbers[4 * s.pitch + (j)]
#define WEIGHT(i) numbers[5 * s.pitch + (i)]
#define PLACE(i) indices[i]
#define SOURCE(j) indices[s.pitch + (j)]
#define ROTATED(i, which) indices[(2 + which) * s.pitch + (i)]

#define GAP(a, b) (((a) - (b)) * (s.squares ? (a) + (b) : 1))
#define ORIGIN(j) D((j) + (OFFSET(j) < 0))
#define EACH_POLE(i) VECTORISED for (int i = get_local_id(0); i < s.count; i += GROUP_SIZE)
#define LAST_ROOT_BOUND ((R)4)  // above the sum of z_i^2, as the host scales them

KERNEL void secular_roots(global R *numbers, const Sizes s) {
  local R shared[GROUP_SIZE];
  const int j = get_group_id(0);
  const bool is_last = j == s.count - 1;
  const R reach = is_last ? LAST_ROOT_BOUND : GAP(D(j + 1), D(j)) / 2;
  KEY low = AS_KEY(TINY), high = AS_KEY(reach);
  R origin = D(j), side = 1;
  // The first step looks halfway between the poles, to find the nearer.
  for (int step = 0; step < BITS; step++) {
    const KEY middle = step ? MIDDLE(low, high) : high;
    const R offset = side * AS_NUMBER(middle);
    R sum = 0;
    EACH_POLE(i) sum += Z(i) * Z(i) / (GAP(D(i), origin) - offset);
    FOLD(sum, +=, shared)
    const bool is_further = side * (1 + sum) < 0;
    if (step == 0 && is_further && !is_last) origin = D(j + 1), side = -1;
    if (step > 0 && is_further) low = middle;
    if (step > 0 && !is_further) high = middle;
  }
  if (get_local_id(0) == 0) OFFSET(j) = side * AS_NUMBER(high);
}

// The z of which the computed roots are the exact ones. Vectors made from it are orthogonal (Gu and Eisenstat).
KERNEL void secular_weights(global R *numbers, const Sizes s) {
  local R shared[GROUP_SIZE];
  const int i = get_group_id(0);
  R product = 1;
  for (int j = get_local_id(0); j < s.count; j += GROUP_SIZE)
    product *= (OFFSET(j) - GAP(D(i), ORIGIN(j))) / (j == i ? 1 : GAP(D(j), D(i)));
  FOLD(product, *=, shared)
  if (get_local_id(0) == 0) WEIGHT(i) = copysign(sqrt(fabs(product)), Z(i));
}

// Row r of `vectors` is that of root SOURCE(r), or else the unit vector ~SOURCE(r), with deflation's rotations undone.
KERNEL void secular_vectors(global const R *numbers, global const int *indices, global R *vectors, const Sizes s) {
  local R shared[GROUP_SIZE];
  const int id = get_local_id(0), source = SOURCE(get_group_id(0)), j = GREATER(source, 0);
  const int count = source < 0 ? 0 : s.count;
  global R *vector = vectors + get_group_id(0) * s.order;
  for (int i = id; i < s.order; i += GROUP_SIZE) vector[i] = i == ~source;
  SYNC;

  const R offset = count ? OFFSET(j) : 1, origin = count ? ORIGIN(j) : 1;
  const R size = s.is_left ? offset / sqrt(origin * origin + offset) : offset;  // keeps the squares in range
  R square = 0;
  for (int i = id; i < count; i += GROUP_SIZE) {
    R entry = WEIGHT(i) * (size / (GAP(D(i), origin) - offset));
    if (s.is_left) entry = i ? D(i) * entry : -size;
    vector[PLACE(i)] = entry;
    square += entry * entry;
  }
  FOLD(square, +=, shared)
  const R length = sqrt(square);
  for (int i = id; i < count; i += GROUP_SIZE) vector[PLACE(i)] /= length;
  SYNC;

  if (id == 0)
    for (int k = s.rotations - 1; k >= s.first_rotation; k--) {
      const int p = ROTATED(k, 0), q = ROTATED(k, 1);
      const R x = vector[p], y = vector[q];
      vector[p] = COSINE(k) * x + SINE(k) * y;
      vector[q] = COSINE(k) * y - SINE(k) * x;
    }
}

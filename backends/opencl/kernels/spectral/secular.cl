// The merges of one level of divide and conquer, with a work-group for each root, weight or vector.
#define GAP(a, b) (((a) - (b)) * (s.squares ? (a) + (b) : 1))
#define ORIGIN(j) D((j) + (OFFSET(j) < 0))
#define FIND_OWN(j)                                                                            \
  const int group = get_global_id(0) / GROUP_SIZE, block = group / s.size, j = group % s.size; \
  const Summary summary = summaries[block];                                                    \
  FIND_TABLES(block)

#define LAST_ROOT_BOUND ((R)4)  // above the sum of z_i^2, as they are scaled
#define MOST_MODEL_STEPS 24     // then bisection takes over, which is sure to end

// Over these poles, the sum's terms at `offset` from the origin, and the offset's size times their slopes.
#define ADD_TERMS(sum, slope, from, to) VECTORISED MINE(i, from, to) { \
    const R ratio = Z(i) / (GAP(D(i), origin) - offset);               \
    sum += ratio * Z(i), slope += ratio * t * ratio;                   \
  }

// The root is at a distance t from its origin, towards the next pole at `gap`. The function is modelled by a constant
// and those two poles, to match its `value` and its slope. Of t times that,
// `near` is the origin's part, `far` the other's.
INLINE R root_of_model(const R t, const R gap, const R value, const R near, const R far) {
  const R part = t / gap, a = part * (value + near) - far * (1 - part);
  const R b = value + near - far * (1 - part) + near * part;
  const R root = sqrt(fabs(b * b - 4 * a * near));
  return t * (b > 0 ? 2 * near / (b + root) : (b - root) / (2 * a));
}

KERNEL void secular_roots(TABLES, const Sizes s) {
  local R4 shared[GROUP_SIZE];
  FIND_OWN(j);
  if (j >= summary.roots) return;
  const bool is_last = j == summary.roots - 1;
  const R gap = is_last ? 2 * LAST_ROOT_BOUND : GAP(D(j + 1), D(j));
  R origin = D(j), side = 1, t = gap / 2, last_value = 0;
  KEY low = AS_KEY(TINY), high = AS_KEY(t);
  // The model's near pole has either its true weight or that of all the poles on its side, as suits (Li).
  bool has_true_weight = !is_last, is_found = false;
  for (int step = 0; !is_found; step++) {
    const R offset = side * t;
    R below = 0, above = 0, slope_below = 0, slope_above = 0;
    ADD_TERMS(below, slope_below, 0, j + 1)
    ADD_TERMS(above, slope_above, j + 1, summary.roots)
    R4 sums = (R4)(below, above, slope_below, slope_above);
    REDUCE(sums, +=, shared)
    // The first step looks halfway between the poles, to find the nearer.
    if (step == 0 && !is_last && 1 + sums.x + sums.y < 0) origin = D(j + 1), side = -1;
    const R value = side * (1 + sums.x + sums.y), z = Z(j + (side < 0));
    if (value < 0) low = AS_KEY(t);
    else high = AS_KEY(t);
    if (value * last_value > 0 && fabs(value) > fabs(last_value) / 10) has_true_weight ^= !is_last;
    last_value = value;

    const R near = has_true_weight ? z / t * z : side > 0 ? sums.z : sums.w;
    const R far = !has_true_weight ? side > 0 ? sums.w : sums.z : fmax(sums.z + sums.w - near, (R)0);
    const R next = root_of_model(t, gap, value, near, far);
    const bool is_inside = next > AS_NUMBER(low) && next < AS_NUMBER(high);
    is_found = fabs(value) <= 2 * EPSILON * (1 - sums.x + sums.y) || high - low <= 1;
    if (is_inside && step < MOST_MODEL_STEPS) t = next;
    else if (!is_found) t = AS_NUMBER(MIDDLE(low, high));
  }
  if (get_local_id(0) > 0) return;
  OFFSET(j) = side * t, VALUE(j) = s.squares ? sqrt(origin * origin + side * t) : origin + side * t;
}

// The z of which the computed roots are the exact ones. Vectors made from it are orthogonal (Gu and Eisenstat).
KERNEL void secular_weights(TABLES, const Sizes s) {
  local R shared[GROUP_SIZE];
  FIND_OWN(i);
  if (i >= summary.roots) return;
  R product = 1;
  VECTORISED MINE(j, 0, summary.roots) {
    const R before = D(j), after = D(j + 1), origin = OFFSET(j) < 0 ? after : before;
    product *= (OFFSET(j) - GAP(D(i), origin)) / (j == i ? 1 : GAP(before, D(i)));
  }
  REDUCE(product, *=, shared)
  if (get_local_id(0) == 0) WEIGHT(i) = copysign(sqrt(fabs(product)), Z(i));
}

// The vector of a root, or the unit vector of a deflated entry, with deflation's rotations undone.
// It goes where its value ranks.
KERNEL void secular_vectors(TABLES, global R *values, global R *vectors, const Sizes s) {
  local R shared[GROUP_SIZE];
  FIND_OWN(j);
  const bool is_padding = j >= summary.count, is_root = j < summary.roots;
  const R value = is_padding ? 0 : VALUE(j);
  R rank = 0;
  VECTORISED MINE(i, 0, summary.count) rank += (VALUE(i) < value) | ((VALUE(i) == value) & (i < j));
  REDUCE(rank, +=, shared)
  const int row = is_padding ? j : (int)rank, unit = is_padding || is_root ? -1 : PLACE(j);
  global R *vector = vectors + (2 * block * s.size + row) * s.child;
  MINE(i, 0, 2 * s.child) vector[PLACE_OF(i)] = PLACE_OF(i) == unit;
  SYNC;

  const int count = is_root ? summary.roots : 0;
  const R offset = is_root ? OFFSET(j) : 1, origin = is_root ? ORIGIN(j) : 1;
  const R size = s.is_left ? offset / value : offset;  // keeps the squares in range
#define ENTRY(i) \
  (s.is_left && i == 0 ? -size : WEIGHT(i) * (size / (GAP(D(i), origin) - offset)) * (s.is_left ? D(i) : 1))
  R square = 0;
  VECTORISED MINE(i, 0, count) square += ENTRY(i) * ENTRY(i);
  REDUCE(square, +=, shared)
  const R scale = 1 / sqrt(square);
  VECTORISED MINE(i, 0, count) vector[PLACE(i)] = ENTRY(i) * scale;
  SYNC;

  if (get_local_id(0) > 0 || is_padding) return;
  values[block * s.size + row] = ldexp(value, summary.exponent);
  for (int k = summary.rotations - 1; k >= s.is_left; k--) {  // the first, between null vectors, is on the right only
    const int p = ROTATED(k, 0), q = ROTATED(k, 1);
    const R x = vector[p], y = vector[q];
    vector[p] = COSINE(k) * x + SINE(k) * y;
    vector[q] = COSINE(k) * y - SINE(k) * x;
  }
}

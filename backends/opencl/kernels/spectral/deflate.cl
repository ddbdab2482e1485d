// A work-group sets up the merge of two halves. It sorts their values d, and sets aside each whose z is negligible,
// or can be rotated onto a close neighbour's. Those that remain are well apart, and their z well above zero.
typedef struct { int n, level, child_stack, children[32]; } Tree;  // `children` has `child` for each level from the top
typedef struct { R d, z; int place; } Entry;

#define BAND(i) ((i) < 2 * tree.n ? bands[i] : 0)
#define SORTED_D(i) OFFSET(i)  // these rows are free until the roots are sought
#define SORTED_Z(i) WEIGHT(i)
#define SORTED_PLACE(i) indices[3 * s.size + (i)]
#define SORTED(i) ((Entry){SORTED_D(i), SORTED_Z(i), SORTED_PLACE(i)})

#define KEEP(entry) D(summary.roots) = entry.d, Z(summary.roots) = entry.z, PLACE(summary.roots++) = entry.place
#define SET_ASIDE(entry) VALUE(--undeflated) = entry.d, PLACE(undeflated) = entry.place
// Move all of p's z onto q's.
#define ROTATE(p, q, length) {                                            \
    const int k = summary.rotations++;                                    \
    const bool is_sound = length > TINY / EPSILON;                        \
    ROTATED(k, 0) = p.place, ROTATED(k, 1) = q.place;                     \
    COSINE(k) = is_sound ? q.z / length : 1, SINE(k) = is_sound ? p.z / length : 0; \
    q.z = length;                                                         \
  }

// How many of these rising values are less than x, or also equal to it.
INLINE int count_below(global const R *values, int high, const R x, const bool or_equal) {
  int low = 0;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (values[middle] < x || (or_equal && values[middle] == x)) low = middle + 1;
    else high = middle;
  }
  return low;
}

KERNEL void deflate(TABLES, global const R *all_bands, global R *all_values, global const R *all_vectors, const Sizes s,
                    const Tree tree) {
  local Entry waiting[GROUP_SIZE];
  const int id = get_local_id(0), block = get_group_id(0);
  FIND_TABLES(block);
  int start = 0, count = tree.n + s.squares;
  for (int level = 0; level < tree.level; level++) {
    const int upper = LESSER(count, tree.children[level]), is_lower = block >> (tree.level - 1 - level) & 1;
    start += is_lower * upper, count = is_lower ? count - upper : upper;
  }
  const int upper = LESSER(count, s.child), lower = count - upper, cut = start + upper;
  global const R *bands = all_bands + (block >> tree.level) * 2 * tree.n;
  global const R *last_row = all_vectors + 2 * block * tree.child_stack + (s.child - 1) * s.child;
  global const R *first_row = all_vectors + (2 * block + 1) * tree.child_stack;
  global R *values = all_values + 2 * block * s.child;
  if (s.child == 1)
    MINE(i, 0, count) {
      const int at = 2 * (start + i);
      values[i] = s.squares ? NULL_VALUE : BAND(at + 1) - fabs(BAND(at)) - fabs(BAND(at + 2));
    }
  SYNC;

  // z is the upper half's last row times `above`, then the lower half's first row times `below`.
  const R link = lower ? BAND(2 * cut) : 0;
  const R above = !s.squares ? sqrt(fabs(link)) : lower ? BAND(2 * cut - 1) : 0;
  const R below = s.squares ? link : copysign(above, link);
  R size = s.squares ? hypot(above, below) : 2 * fabs(link);
  for (int end = 0; lower && end < 4; end++) {
    const R d = values[end / 2 * upper + end % 2 * ((end / 2 ? lower : upper) - 1)];
    size = fmax(size, s.squares ? d : fabs(d));
  }
  const bool is_negligible = size < TINY / EPSILON;
  Summary summary = {count, 0, 0, is_negligible ? 0 : (ilogb(size) + 2) & ~1};
  const R d_scale = ldexp((R)1, -summary.exponent);
  const R z_scale = is_negligible ? 0 : s.squares ? d_scale : ldexp((R)1, -summary.exponent / 2);
  const R noise = EPSILON * (size * d_scale), tolerance = 2 * noise;
  const R weight = s.squares ? 1 : sqrt(2 * fabs(link)) * z_scale;

  MINE(i, 0, count) {
    const bool is_lower = i >= upper;
    const int own = is_lower ? i - upper : i;
    const int rank = own + count_below(values + (is_lower ? 0 : upper), is_lower ? upper : lower, values[i], is_lower);
    const R entry = s.child == 1 ? 1 : is_lower ? first_row[own] : last_row[own];
    SORTED_D(rank) = values[i] * d_scale, SORTED_Z(rank) = entry * ((is_lower ? below : above) * z_scale);
    SORTED_PLACE(rank) = PLACE_OF(i);
  }
  SYNC;

  // The halves' null vectors make one that stays null, and one that has the joining row's own entry.
  const int nulls = s.squares && lower ? 2 : 0;
  int undeflated = count;
  if (id == 0 && nulls) {
    Entry row = SORTED(0), spare = SORTED(1);
    const R length = hypot(row.z, spare.z);
    ROTATE(spare, row, length)
    SET_ASIDE(spare);
    row.d = 0, row.z = fmax(length, noise);
    if (is_negligible) SET_ASIDE(row);
    else KEEP(row);
  }
  Entry p = {0, 0, -1};
  for (int first = nulls; first < count; first += GROUP_SIZE) {
    if (first + id < count) waiting[id] = SORTED(first + id);
    SYNC;
    for (int k = 0; id == 0 && k < LESSER(GROUP_SIZE, count - first); k++) {
      Entry q = waiting[k];
      if (fabs(q.z) * weight <= tolerance) {
        SET_ASIDE(q);
        continue;
      }
      if (s.squares) q.d = GREATER(q.d, tolerance);
      const R gap = q.d - p.d, square = p.z * p.z + q.z * q.z;
      if (p.place >= 0 && gap * fabs(p.z * q.z) <= tolerance * square) {
        const R shift = gap * (p.z * p.z / square), length = sqrt(square);
        p.d += shift, q.d -= shift;
        ROTATE(p, q, length)
        SET_ASIDE(p);
      } else if (p.place >= 0) {
        KEEP(p);
      }
      p = q;
    }
    SYNC;
  }
  if (p.place >= 0) KEEP(p);
  if (id == 0) summaries[block] = summary;
}

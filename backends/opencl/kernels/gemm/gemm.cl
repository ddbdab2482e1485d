// What the families of matrix products share. The last two axes of the index space are the
// result's rows and columns, and those before them run over a stack. Each element of the product
// goes through the formula, and only the formula's results are stored.
#define ROW (RANK - 2)
#define COLUMN (RANK - 1)

// One factor: `outer` steps along the result's rows or columns, `inner` along the summed axis.
typedef struct { int offset, outer, inner, stack[RANK - 2]; } Factor;

typedef struct {
  Factor a, b;
  int k;       // the summed extent
  int k_span;  // or, where the first axis splits the sum, that of one split
  int is_split;
} Product;

// Where the factor of the matrix at `at` starts.
INLINE int factor_start(const Factor factor, const int *at) {
  int start = factor.offset;
  UNROLL for (int axis = 0; axis < RANK - 2; axis++) start += at[axis] * factor.stack[axis];
  return start;
}

INLINE int summed_extent(const Product p, const int *at) {
  return p.is_split ? LESSER(p.k_span, p.k - at[0] * p.k_span) : p.k;
}

// GPUs: find a work-group's matrix, and the corner of its tile. Bands of 8 tile rows share the cache.
INLINE int2 find_tile(const Geometry g, const int tile_rows, const int tile_columns, int *at) {
  const uint down = (g.shape[ROW] + tile_rows - 1) / tile_rows, across = (g.shape[COLUMN] + tile_columns - 1) / tile_columns;
  const uint group = get_group_id(0) + get_global_offset(0) / GROUP_SIZE, tile = group % (down * across);
  const uint band = tile / (8 * across), inside = tile % (8 * across), height = LESSER(8, down - 8 * band);
  unravel(g, group / (down * across), 0, ROW, NO_AXIS, at);
  return (int2)((8 * band + inside % height) * tile_rows, inside / height * tile_columns);
}

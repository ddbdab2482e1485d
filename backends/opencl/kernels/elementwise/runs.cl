// A CPU walks an index space in runs of up to `length` elements along the lane axis.
typedef struct {
  int rows, per_row, length;
  int rows_first;  // where lanes are far apart in memory, the next row reuses their cache lines
} Runs;

// Point the axes [first, last) of `at` to run number `number`, and return its length.
INLINE int locate(const Geometry g, const Runs runs, const int number, const int first, const int last, int *at) {
  const int divisor = runs.rows_first ? runs.rows : runs.per_row;
  const int outer = divisor == 1 ? number : number / divisor, inner = number - outer * divisor;
  unravel(g, runs.rows_first ? inner : outer, first, last, LANE, at);
  at[LANE] = (runs.rows_first ? outer : inner) * runs.length;
  return LESSER(runs.length, g.shape[LANE] - at[LANE]);
}

// Forward substitution with a lower triangle of any size, for few right-hand sides. A work-group solves for 32 rows
// of one, a row to a lane. Its warps share out the earlier blocks, and load each before its unknowns are published.
typedef struct {
  int t_offset, t_stack, t_row, t_column, x_offset, x_stack, x_row, x_column;
  int n, columns, systems, is_unit;
} Sizes;

#define WARPS (GROUP_SIZE / 32)
#define SOLVE_SQUARE(unknown_of_rest) {                          \
    T rest = sum;                                                \
    _Pragma("unroll 4") for (int k = 0; k < 32; k++) {           \
      const T factor = square[k][lane], unknown = unknown_of_rest; \
      if (lane == k) own = unknown;                              \
      rest -= TIMES(factor, from_lane(unknown, k));              \
    }                                                            \
  }

KERNEL void substitute_relay(global const T *triangles, global T *solutions, global int *board, const Sizes s) {
  local T square[32][32], sums[WARPS][32];
  local int shared_ticket;
  const int lane = get_local_id(0) % 32, warp = get_local_id(0) / 32, ticket = take_ticket(board, &shared_ticket);
  const int system = ticket % s.systems, matrix = system / s.columns, top = ticket / s.systems * 32;
  const int i = LESSER(top + lane, s.n - 1);
  global const T *row = triangles + (s.t_offset + matrix * s.t_stack + i * s.t_row);
  global T *x = solutions + (s.x_offset + matrix * s.x_stack + system % s.columns * s.x_column + i * s.x_row);
  volatile global T *solved = (global T *)(board + BOARD_HEADER) + system * s.n;

  for (int k = warp; k < 32; k += WARPS) square[k][lane] = row[LESSER(top + k, i) * s.t_column];
  const T divisor = row[i * s.t_column], inverse = OVER(FROM_REAL((R)1), divisor);
  T sum = warp == 0 ? *x : ZERO;
  ROLLED for (int left = warp * 32; left < top; left += GROUP_SIZE) {
    T factors[32], known;
    UNROLL for (int k = 0; k < 32; k++) factors[k] = row[(left + k) * s.t_column];
    for (uint tries = 0; marked(0, known = solved[left + lane]) == BLANK;) count_try(&tries);
    UNROLL for (int k = 0; k < 32; k++) sum -= TIMES(factors[k], from_lane(known, k));
  }
  sums[warp][lane] = sum;
  LOCAL_BARRIER;
  if (warp > 0) return;

  UNROLL for (int w = 1; w < WARPS; w++) sum += sums[w][lane];
  T own;
  if (s.is_unit) {
    SOLVE_SQUARE(rest)
  } else {
    SOLVE_SQUARE(quotient(rest, divisor, inverse))
    if (warp_max(top + lane < s.n && !isfinite(MAGNITUDE(own)))) SOLVE_SQUARE(OVER(rest, divisor))
  }
  if (top + lane < s.n) publish(solved + i, own), *x = own;
}

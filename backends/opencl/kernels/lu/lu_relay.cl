// LU with partial pivoting of a wide panel. Each work-group keeps COLUMNS whole columns in registers, so it finds
// pivots alone. It applies each earlier column of L as that is published, and then factors and publishes its own.
// No row moves: each only tracks the place that it would have. A pivot's row goes to U at once, and its registers
// hold junk from then on. For each matrix the board has L's columns, then the pivots, then the rows' final places.
typedef struct { int offset, stack, row, column, matrices, rows, width, pivots_offset, pivots_stack, first_row; } Sizes;

#define PITCH (EACH * GROUP_SIZE)
#define ROW (e * GROUP_SIZE + id)
#define EACH_ROW UNROLL for (int e = 0; e < EACH; e++)
#define EACH_COLUMN UNROLL for (int c = 0; c < COLUMNS; c++)
// The first test spares the other warps a store for each of their registers.
#define SHARE_PIVOT_ROW {                                                            \
    bool is_mine = false;                                                            \
    EACH_ROW is_mine |= places[e] == pivot;                                          \
    if (is_mine) EACH_ROW if (places[e] == pivot) EACH_COLUMN upper[c] = x[e][c];    \
  }
#define EXCHANGE_PLACES EACH_ROW places[e] = places[e] == pivot ? j : places[e] == j ? pivot : places[e];
// Column j and its pivot wait in registers, of which there are AHEAD sets.
#define FETCH(set, j)                                                 \
  if ((j) < first) {                                                  \
    fetched_pivots[set] = steps[j];                                   \
    EACH_ROW fetched[set][e] = lower[(j) * PITCH + ROW];              \
  }

KERNEL void lu_relay(global T *matrices, global int *pivots, global int *board, const Sizes s) {
  local T uppers[2][COLUMNS] ALIGNED(16);
  local uint2 offers[WARPS];
  local int shared_ticket;
  const int id = get_local_id(0), lane = id % 32, warp = id / 32, ticket = take_ticket(board, &shared_ticket);
  const int matrix = ticket % s.matrices, first = ticket / s.matrices * COLUMNS, last = LESSER(first + COLUMNS, s.width);
  global T *a = matrices + (s.offset + matrix * s.stack);
  volatile global T *lower = (global T *)(board + BOARD_HEADER) + matrix * (s.width + 2) * PITCH;
  volatile global int *steps = (volatile global int *)(lower + s.width * PITCH), *final_places = steps + PITCH;

  T x[EACH][COLUMNS];
  int places[EACH];
  EACH_ROW {
    places[e] = ROW < s.rows ? ROW : -1;
    EACH_COLUMN x[e][c] = a[LESSER(ROW, s.rows - 1) * s.row + LESSER(first + c, last - 1) * s.column];
  }

  T fetched[AHEAD][EACH];
  int fetched_pivots[AHEAD];
  UNROLL for (int set = 0; set < AHEAD; set++) FETCH(set, set)
  ROLLED for (int base = 0; base < first; base += AHEAD) {
    UNROLL for (int set = 0; set < AHEAD; set++) {
      const int j = base + set;
      for (uint tries = 0;; count_try(&tries)) {
        uint mark = fetched_pivots[set];
        EACH_ROW mark = marked(mark, fetched[set][e]);
        if (mark != BLANK) break;
        // All but the next group watch one word, which leaves the cache's bandwidth to those at work.
        if (fetched_pivots[set] < 0 && j < first - COLUMNS)
          while (steps[j] < 0) count_try(&tries);
        UNROLL for (int k = 0; k < AHEAD; k++) FETCH((set + k) % AHEAD, j + k)
      }
      const int pivot = fetched_pivots[set];
      local T *upper = uppers[j % 2];
      SHARE_PIVOT_ROW
      EXCHANGE_PLACES
      BARRIER;
      EACH_COLUMN EACH_ROW x[e][c] -= TIMES(fetched[set][e], upper[c]);
      FETCH(set, j + AHEAD)
      if (first + id < last) a[j * s.row + (first + id) * s.column] = upper[id];
    }
  }

  // The rows shift left at each step, so that x[e][0] is always the current column.
  ROLLED for (int j = first; j < last; j++) {
    uint ranks[EACH], best = 0, place = NOWHERE;
    EACH_ROW ranks[e] = places[e] >= j ? rank_of(x[e][0]) : 0, best = GREATER(best, ranks[e]);
    best = warp_max(best);
    // Counted from j, the places of finished rows wrap round, and lose every tie.
    EACH_ROW place = LESSER(place, ranks[e] == best ? (uint)(places[e] - j) : NOWHERE);
    place = warp_min(place);
    if (lane == 0) offers[warp] = (uint2)(best, place);
    BARRIER;
    const uint2 offer = offers[lane % WARPS];
    best = warp_max(offer.x), place = warp_min(offer.x == best ? offer.y : NOWHERE);
    const int pivot = j + place;
    local T *upper = uppers[j % 2];
    SHARE_PIVOT_ROW
    BARRIER;
    if (id == 0) steps[j] = pivot, pivots[s.pivots_offset + matrix * s.pivots_stack + j] = s.first_row + pivot;

    const T divisor = upper[0], inverse = OVER(FROM_REAL((R)1), divisor);
    T factors[EACH];
    if (isfinite(MAGNITUDE(divisor) + MAGNITUDE(inverse))) {
      EACH_ROW factors[e] = quotient(x[e][0], divisor, inverse);
    } else {
      EACH_ROW factors[e] = best > 0 ? OVER(x[e][0], divisor) : x[e][0];  // a column of zeros stays as it is
    }
    EACH_ROW publish(lower + j * PITCH + ROW, factors[e]);
    UNROLL for (int c = 1; c < COLUMNS; c++) EACH_ROW x[e][c - 1] = x[e][c] - TIMES(factors[e], upper[c]);
    EXCHANGE_PLACES
    if (j + id < last) a[j * s.row + (j + id) * s.column] = upper[id];
  }
  if (last == s.width) EACH_ROW final_places[ROW] = places[e];
}

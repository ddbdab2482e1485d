// LU with partial pivoting of a panel of up to WIDTH columns, by one work-group for each matrix.
// Crout's order: a column is brought up to date only when its turn comes, so the panel is mostly read.
// The work is done on a copy in column order, EACH rows at a time for each work-item.
typedef struct { int offset, stack, row, column, rows, width, pitch, pivots_offset, pivots_stack, first_row; } Sizes;

#define SYNC if (GROUP_SIZE > 1) BARRIER
#define SECTIONS (GROUP_SIZE > 32 ? GROUP_SIZE / 32 : 1)
// A lone work-item may run over the end into the padding, which lets its loops vectorise.
#define IS_MINE(e) (first + (e) * GROUP_SIZE < s.rows)
#define ROW_OF(e) (GROUP_SIZE == 1 || IS_MINE(e) ? first + (e) * GROUP_SIZE : first)

KERNEL void lu_panel(global T *matrices, global int *all_pivots, global T *copies, const Sizes s) {
  local T above[WIDTH];  // U's part of the current column
  local R sizes[GROUP_SIZE + SECTIONS];
  local int places[GROUP_SIZE + SECTIONS];
  const int id = get_local_id(0), matrix = get_global_id(0) / GROUP_SIZE;
  global T *a = matrices + (s.offset + matrix * s.stack), *work = copies + (long)matrix * s.pitch * s.width;
  global int *pivots = all_pivots + (s.pivots_offset + matrix * s.pivots_stack);

  for (int i = id; i < s.pitch; i += GROUP_SIZE)
    for (int j = 0; j < s.width; j++) work[j * s.pitch + i] = i < s.rows ? a[i * s.row + j * s.column] : ZERO;
  SYNC;

  for (int j = 0; j < s.width; j++) {
    global T *column = work + j * s.pitch;
    for (int p = id; p < j; p += GROUP_SIZE) above[p] = column[p];
    SYNC;
    R best = -1;
    int place = j;
    for (int first = j + id; first < s.rows; first += EACH * GROUP_SIZE) {
      T x[EACH];
      UNROLL for (int e = 0; e < EACH; e++) x[e] = column[ROW_OF(e)];
      for (int p = 0; p < j; p++)
        UNROLL for (int e = 0; e < EACH; e++) x[e] -= TIMES(work[p * s.pitch + ROW_OF(e)], above[p]);
      UNROLL for (int e = 0; e < EACH; e++)
        if (GROUP_SIZE == 1 || IS_MINE(e)) column[ROW_OF(e)] = x[e];
      UNROLL for (int e = 0; e < EACH; e++)
        if (pivot_size(x[e]) > best && IS_MINE(e)) best = pivot_size(x[e]), place = ROW_OF(e);
    }

#if GROUP_SIZE > 1
#define CONSIDER(k) if (sizes[k] > best || (sizes[k] == best && places[k] < place)) best = sizes[k], place = places[k];
    sizes[id] = best, places[id] = place;
    SYNC;
    if (id < SECTIONS) {
      for (int k = id; k < GROUP_SIZE; k += SECTIONS) CONSIDER(k)
      sizes[GROUP_SIZE + id] = best, places[GROUP_SIZE + id] = place;
    }
    SYNC;
    for (int k = GROUP_SIZE; k < GROUP_SIZE + SECTIONS; k++) CONSIDER(k)
#endif

    if (id == 0) pivots[j] = s.first_row + place;
    for (int c = id; c < s.width; c += GROUP_SIZE) {
      const T moved = work[c * s.pitch + place];
      work[c * s.pitch + place] = work[c * s.pitch + j];
      work[c * s.pitch + j] = moved;
    }
    SYNC;

    // U's row j, and L's column j. A zero pivot leaves a column of zeros as it is.
    for (int c = j + 1 + id; c < s.width; c += GROUP_SIZE) {
      T x = work[c * s.pitch + j];
      for (int p = 0; p < j; p++) x -= TIMES(work[p * s.pitch + j], work[c * s.pitch + p]);
      work[c * s.pitch + j] = x;
    }
    const T pivot = column[j];
    if (best > 0)
      for (int i = j + 1 + id; i < s.rows; i += GROUP_SIZE) column[i] = OVER(column[i], pivot);
    SYNC;
  }

  // All work-items take the same number of turns: PoCL 3.0 can miscompile this loop otherwise.
  for (int first = 0; first < s.rows; first += GROUP_SIZE)
    for (int j = 0, i = first + id; j < s.width; j++)
      if (i < s.rows) a[i * s.row + j * s.column] = work[j * s.pitch + i];
}

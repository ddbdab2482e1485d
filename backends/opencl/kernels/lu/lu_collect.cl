// Move L from the board of lu_relay.cl into the panel, each row to its final place. A work-group turns a square of 32.
typedef struct { int offset, stack, row, column, rows, width, pitch, down, across; } Sizes;

#define EACH_TURN UNROLL for (int k = get_local_id(0) / 32, turn = 0; turn < 1024 / GROUP_SIZE; turn++, k += GROUP_SIZE / 32)

KERNEL void lu_collect(global T *matrices, global const int *board, const Sizes s) {
  local T square[32][33];
  const int lane = get_local_id(0) % 32, group = get_group_id(0), matrix = group / (s.down * s.across);
  const int top = group % s.down * 32, left = group / s.down % s.across * 32;
  global T *a = matrices + (s.offset + matrix * s.stack);
  global const T *lower = (global const T *)(board + BOARD_HEADER) + matrix * (s.width + 2) * s.pitch;
  global const int *places = (global const int *)(lower + s.width * s.pitch) + s.pitch;
  EACH_TURN if (left + k < s.width) square[k][lane] = lower[(left + k) * s.pitch + top + lane];
  LOCAL_BARRIER;
  EACH_TURN {
    const int i = places[top + k], j = left + lane;
    if (j < s.width && j < i) a[i * s.row + j * s.column] = square[lane][k];
  }
}

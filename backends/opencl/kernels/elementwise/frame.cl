// A map that writes a region of a new array also copies the elements around it, its frame, from the array OLD.
// The region's strides are positive and nested. The frame's elements are numbered in the order of their addresses.
typedef struct { int count, per_group; } Frame;

// The address of the frame's element `number`. It lowers `run` to how many lie together from there on.
INLINE int frame_address(const Geometry g, const Values v, int number, int *run) {
  if (number < v.out0) {
    *run = LESSER(*run, v.out0 - number);
    return number;
  }
  int address = v.out0;
  number -= v.out0;
  UNROLL for (int axis = 0; axis < RANK; axis++) {
    int written = 1;
    UNROLL for (int inner = axis + 1; inner < RANK; inner++) written *= g.shape[inner];
    // A step along this axis passes so many of the frame's elements. All that remain come after the last step.
    const int passed = g.out0[axis] - written, last = g.shape[axis] - 1;
    const int steps = passed > 0 ? LESSER(number / passed, last) : last;
    address += steps * g.out0[axis];
    number -= steps * passed;
    if (steps < last) *run = LESSER(*run, passed - number);
  }
  return address + 1 + number;
}

INLINE void copy_frame(PARAMETERS, const Frame frame, const long group) {
  if (group * frame.per_group >= frame.count) return;
  const int first = group * frame.per_group, stop = first + LESSER(frame.per_group, frame.count - first);
  for (int number = first + get_local_id(0), run; number < stop; number += GROUP_SIZE > 1 ? GROUP_SIZE : run) {
    run = GROUP_SIZE > 1 ? 1 : stop - number;
    const int address = frame_address(g, v, number, &run);
    for (int i = 0; i < run; i++) ((global FRAME_T *)out0)[address + i] = ((global const FRAME_T *)OLD)[address + i];
  }
}

// Copies up to PIECES strided arrays into one buffer. Each has its own run of work-groups, from `first_group` on.
typedef struct { int offset, strides[RANK]; } Side;
typedef struct { int first_group, count; Geometry geometry; Side to, from; } Piece;
typedef struct { Piece at[PIECES]; } Pieces;

INLINE int address(const Side side, const int *at) {
  int result = side.offset;
  UNROLL for (int axis = 0; axis < RANK; axis++) result += at[axis] * side.strides[axis];
  return result;
}

KERNEL void copy_pieces(global T *target, SOURCE_PARAMETERS, const Pieces pieces) {
  global const T *sources[PIECES] = {SOURCE_NAMES}, *source = sources[0];
  const int group = get_group_id(0);
  // Constant subscripts keep the arguments out of private memory.
  Piece piece = pieces.at[0];
  UNROLL for (int k = 1; k < PIECES; k++)
    if (group >= pieces.at[k].first_group) piece = pieces.at[k], source = sources[k];

  const int first = (group - piece.first_group) * PER_GROUP, stop = LESSER(first + PER_GROUP, piece.count);
  for (int position = first + get_local_id(0); position < stop; position += GROUP_SIZE) {
    int at[RANK];
    unravel(piece.geometry, position, 0, RANK, NO_AXIS, at);
    target[address(piece.to, at)] = source[address(piece.from, at)];
  }
}

// How far along an axis of a table an index leads. Indices are checked before they come here, but memory that was
// lent out may have changed since, so none gets past the end.
INLINE int gathered(const int index, const int extent, const int stride) {
  const uint place = index < 0 ? index + extent : index;
  return (int)LESSER(place, (uint)extent - 1) * stride;
}

// The address of a roll or a pad already moves with its index. These say by how much the index must be corrected.
INLINE int roll_by(const int index, const int extent) { return index < 0 ? extent : 0; }
INLINE int pad_wrap_by(const int index, const int extent) { return index < 0 ? extent : index < extent ? 0 : -extent; }
INLINE int pad_edge_by(const int index, const int extent) { return GREATER(LESSER(index, extent - 1), 0) - index; }
INLINE int pad_constant_by(const int index, const int extent) { return pad_edge_by(index, extent); }
INLINE int pad_reflect_by(const int index, const int extent) { return 2 * pad_edge_by(index, extent); }
INLINE int pad_symmetric_by(const int index, const int extent) {
  return pad_reflect_by(index, extent) - (index < 0) + (index >= extent);
}

// Of the lanes from `lane` to `stop`, the first where an index has changed its sign. It is `index` at `lane`.
INLINE int next_wrap(const int lane, const int stop, const int index, const int step) {
  if (index < 0 ? step <= 0 : step >= 0) return stop;
  const int lanes = (index < 0 ? ~index / step : index / -step) + 1;
  return lanes < stop - lane ? lane + lanes : stop;
}

// Likewise, the first where a pad's index has left the table. In the border, each lane goes alone.
INLINE int next_border(const int lane, const int stop, const int index, const int step, const int extent) {
  if ((uint)index >= extent) return lane + 1;
  return next_wrap(lane, stop, step > 0 ? index - extent : index, step);
}

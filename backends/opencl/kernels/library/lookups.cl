// How far along an axis of a table an index leads. Indices are checked before they come here, but memory that was
// lent out may have changed since, so none gets past the end.
INLINE int gathered(const int index, const int extent, const int stride) {
  const uint place = index < 0 ? index + extent : index;
  return (int)LESSER(place, (uint)extent - 1) * stride;
}

// A roll's address already moves with its index, from `first` on. This adds what remains.
INLINE long rolled(const long first, const int index, const int extent, const int stride) {
  return (index < 0 ? first + extent : first) * stride;
}

// Of the lanes from `lane` to `stop`, the first where an index has changed its sign. It is `index` at `lane`.
INLINE int next_wrap(const int lane, const int stop, const int index, const int step) {
  if (index < 0 ? step <= 0 : step >= 0) return stop;
  const int lanes = (index < 0 ? ~index / step : index / -step) + 1;
  return lanes < stop - lane ? lane + lanes : stop;
}

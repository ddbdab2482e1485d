// z * exp(-2 pi i power / order). Whole quarter turns are taken out exactly, so that the angle is small.
INLINE T times_root_T(const T z, long power, const long order) {
  power %= order;
  power += power < 0 ? order : 0;
  const long quarters = (8 * power + order) / (2 * order);
  const R half_turns = (R)(4 * power - quarters * order) / (R)(2 * order);
  const R c = cospi(half_turns), s = sinpi(half_turns);
  const T root = quarters & 1 ? (T)(-s, -c) : (T)(c, -s);
  return multiply_T(z, quarters & 2 ? -root : root);
}

// For each line, the largest power of two that keeps its squared length within SQUARED_LENGTH.
#define TEAM 32  // work-items for a line
#define LINES (GROUP_SIZE / TEAM)

KERNEL void measure(global const T *factor, global int *exponents, const Lines f) {
  local double parts[LINES][TEAM + 1];
  const int id = get_local_id(0), along_k = abs(f.inner) < abs(f.outer);
  const int own = along_k ? id / TEAM : id % LINES, member = along_k ? id % TEAM : id / LINES, line = GROUP * LINES + own;
  factor += f.offset + LESSER(line, f.count - 1) * f.outer;
  double sum = 0;
  ulong bits = 0;
  _Pragma("unroll 8") for (int k = member; k < f.k; k += TEAM) {
    const double x = factor[k * f.inner];
    sum = fma(x, x, sum);
    bits |= as_ulong(x);
  }
  parts[own][member] = bits << 1 ? sum + DBL_MIN : 0;  // squares may have underflowed
  LOCAL_BARRIER;
  if (member || line >= f.count) return;
  sum = 0;
  for (int each = 0; each < TEAM; each++) sum += parts[own][each];
  const int is_in_range = sum > 1 / LONGEST_SQUARED && sum < LONGEST_SQUARED;
  exponents[line] = is_in_range ? -((ilogb(sum / SQUARED_LENGTH) + 2) >> 1) : sum == 0 ? ALL_ZERO : OUT_OF_RANGE;
}

// One pass of a radix sort orders each row by one byte of its keys. A work-group has one chunk of a row.
typedef struct { int offset, length, chunks, chunk_length, shift, is_first, keeps_order; } Pass;

#define DIGITS 256
#define DIGIT_OF(key) ((int)((key) >> s.shift) & (DIGITS - 1))
#define EACH_DIGIT(d) for (int d = get_local_id(0); d < DIGITS; d += GROUP_SIZE)
#define ROW_START ((int)get_group_id(0) / s.chunks * s.length)
#define CHUNK_START ((int)get_group_id(0) % s.chunks * s.chunk_length)
#define CHUNK_STOP (CHUNK_START + LESSER(s.chunk_length, s.length - CHUNK_START))

// The sum of the totals of all lower digits, in two steps with a barrier between them.
#define SECTION 16
INLINE void sum_sections(local const int *totals, local int *sections) {
  for (int k = get_local_id(0); k < DIGITS / SECTION; k += GROUP_SIZE) {
    int sum = 0;
    for (int d = 0; d < SECTION; d++) sum += totals[k * SECTION + (d + k) % SECTION];  // staggered over the banks
    sections[k] = sum;
  }
}

INLINE int sum_below(local const int *totals, local const int *sections, const int digit) {
  int sum = 0;
  for (int k = 0; k < digit / SECTION; k++) sum += sections[k];
  for (int d = digit & -SECTION; d < digit; d++) sum += totals[d];
  return sum;
}

// What both scan kernels share.
// Lines are cut into chunks of `span`. One launch finds the total of each chunk, and once those are scanned,
// another scans the chunks, with `carries` holding for each what came before it.
typedef struct {
  Walk source, result, carries, totals;
  int keys_offset, keys_step;
  int lines, inner, length, span, chunks, log_width, lines_first;
  int totals_only;  // `result` gets one element for each chunk
  int seeded;       // the first chunk has a carry too, and there is a key at position -1
  int source_has_powers, result_has_powers;
} Sizes;

#define PARAMETERS global const T *source, global T *result, global const T *carries, global const T *totals, \
                   global const long *keys, const Sizes s

// Whether the positions i and j belong to one scan.
#define JOINED(i, j) (!KEYED || keys[s.keys_offset + (i) * s.keys_step] == keys[s.keys_offset + (j) * s.keys_step])

INLINE int line_start(const Walk walk, const int line, const int inner) {
  const int outer = line / inner;
  return walk.offset + outer * walk.outer + (line - outer * inner) * walk.inner;
}

// A stretch that starts from `start` reaches `own_end` by its own terms, but the next one starts from `end`, which was
// grouped otherwise. For the scan not to step back there, or move at a neutral term, it takes the value `end` from
// the stretch's last term that is not neutral, and wherever rounding alone has taken it beyond.
#if SETTLES
INLINE bool overshoots(const T value, const T start, const T own_end, const T end) {
  return (start <= end && end < value && value <= own_end) || (start >= end && end > value && value >= own_end);
}

INLINE bool is_neutral(const Part part) { return are_equal(part, part_of(NEUTRAL, 0, false)); }
#endif

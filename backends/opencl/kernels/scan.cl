// What both scan kernels share. Arrays are (outer, length, inner), so a line is an outer and an inner index.
// Lines are cut into chunks of `span`. One launch finds the total of each chunk, and once those are scanned,
// another scans the chunks, with `carries` holding for each what came before it.
typedef struct { int offset, outer, step, inner; } Walk;
typedef struct {
  Walk source, result, carries;
  int keys_offset, keys_step;
  int lines, inner, length, span, chunks, log_width, lines_first;
  int totals_only;  // `result` gets one element for each chunk
  int seeded;       // the first chunk has a carry too, and there is a key at position -1
} Sizes;

#define PARAMETERS global const T *source, global T *result, global const T *carries, global const long *keys, const Sizes s

// Whether the positions i and j belong to one fold.
#define JOINED(i, j) (!KEYED || keys[s.keys_offset + (i) * s.keys_step] == keys[s.keys_offset + (j) * s.keys_step])

INLINE int line_start(const Walk walk, const int line, const int inner) {
  const int outer = line / inner;
  return walk.offset + outer * walk.outer + (line - outer * inner) * walk.inner;
}

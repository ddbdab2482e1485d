// What elimination and substitution in a narrow band share. See kernels/banded/sweeps.py.
// Columns are numbered so that row i starts in column i - i % STEP. A work-item has one right-hand side of one chunk.
#pragma OPENCL FP_CONTRACT OFF  // so that a pivot is zero where LAPACK's is
#define ENTRIES (WIDTH + STEP)  // of a row, from its first column on
#define KEPT (SPIKE + ENTRIES)  // of a row of U: the chunk's first SPIKE columns, then those from the pivot on

#if IS_SMALL
#define EACH(k, first, stop) UNROLL for (int k = first; k < (stop); k++)
#else
#define EACH(k, first, stop) for (int k = first; k < (stop); k++)
#endif

typedef struct { int offset, first, second, third; } Axes;
#define AT(axes, i, j, k) ((axes).offset + (i) * (axes).first + (j) * (axes).second + (k) * (axes).third)

typedef struct {
  int systems, chunks, columns;
  int length, longer;  // a chunk takes `length` steps, and the first few, `longer`, take STEP more
  int idle;            // the first steps of a chunk, which only take rows in
  Axes upper, right;   // U by (chunk of the stack, step, entry), and its right-hand sides by (chunk, step, column)
} Sweep;

typedef struct { int system, chunk, number, column, start, length; } Task;

INLINE Task find_task(const Sweep s) {
  const int number = get_global_id(0) / s.columns, chunk = number % s.chunks;
  const Task task = {
    number / s.chunks, chunk, number, get_global_id(0) % s.columns,
    chunk * s.length + LESSER(chunk, s.longer) * STEP, s.length + (chunk < s.longer) * STEP,
  };
  return task;
}

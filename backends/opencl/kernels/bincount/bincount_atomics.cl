// Totals in more bins than local memory holds, by atomic additions. A kernel runs once for each of its steps.
enum { PREPARE, ADD, ADD_STRAYS, FINISH };

#define EACH_BIN(b) for (int b = get_global_id(0); b < s.bins; b += get_global_size(0))
#define CHUNK_START ((int)get_group_id(0) * s.chunk_length)
#define CHUNK_LENGTH LESSER(s.chunk_length, s.count - CHUNK_START)

// Nothing waits for the old value of a 64-bit addition. With two words, whoever wraps the first carries into the second.
#if defined(cl_khr_int64_base_atomics) || IS_NVIDIA
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define add_long atom_add
#else
INLINE void add_long(global ulong *sum, const ulong term) {
  global uint *words = (global uint *)sum;
  const uint low = term, high = (uint)(term >> 32) + (low && atomic_add(words, low) > ~low);
  if (high) atomic_add(words + 1, high);
}
#endif

// A work-item's terms in a row for one place are joined first, or a bin that has most of them would keep everyone waiting.
typedef struct { int place; ulong sum; } Run;

INLINE void flush(global ulong *sums, const Run run) {
  if (run.sum) add_long(sums + run.place, run.sum);
}

INLINE Run extended(global ulong *sums, const Run run, const int place, const ulong term) {
  if (place != run.place) flush(sums, run);
  const Run longer = {place, place == run.place ? run.sum + term : term};
  return longer;
}

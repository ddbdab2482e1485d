// What the steps of a compiled program call on a GPU.

#define WARP (GROUP_SIZE > 32 ? 32 : 1)

// The first iteration of a work-item. A step with too few for all of them deals its warps out to the groups in turn,
// so that each compute unit gets some.
INLINE long first_iteration(const long count, const long workers) {
  const int id = get_local_id(0);
  if (workers == GROUP_SIZE) return id;
  if (count >= workers) return get_global_id(0);
  return (id / WARP * get_num_groups(0) + get_group_id(0)) * WARP + id % WARP;
}

// OpenCL 1.2 has atomics only on 32 bits. The carry goes to the high word, so the sum is right once all have added.
INLINE void atomic_add64(volatile global uint *words, const ulong value) {
  const uint low = value, old = atomic_add(words, low), high = (uint)(value >> 32) + (old + low < old);
  if (high) atomic_add(words + 1, high);
}

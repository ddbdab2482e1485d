// One work-group makes many small launches, one after the other. Each has a record in the table:
// its number of groups, then which kernel it is, which buffers it takes, and the structs that it would get by value.
KERNEL void merged(BUFFER_PARAMETERS, global const int *table, const int launches) {
  global char *buffers[] = {BUFFER_NAMES};
  local uint4 room[2 * GROUP_SIZE];  // the totals of a kernel take up to 32 bytes a work-item
  for (int done = 0, group = 0; done < launches;) {
    const int groups = table[0], kind = table[1], length = table[2];
    switch (kind) { CASES }
#if GROUP_SIZE > 1
    BARRIER;
#else
    mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
    if (++group == groups) group = 0, done++, table += length;
  }
}

// Loops over the `count` lanes of a run. An index as wide as a pointer need not be widened at every load.
#define EACH_OF_RUN INDEPENDENT for (ptrdiff_t i = 0; i < count; i++)
// A vector builtin may choose its method by all its lanes, so the unused ones must not be random.
#define PAD_RUN(array, width) for (int i = count; i % width; i++) array[i] = 1;

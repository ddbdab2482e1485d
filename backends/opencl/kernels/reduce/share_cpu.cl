// The first KEPT axes count rows, and the rest their terms. A work-item takes `per_item` tasks,
// and of each one split of `span` steps. Short stretches are added first, to keep rounding small.
//
// A core gets more from memory in several streams than in one, so WAYS runs take turns, a PIECE of lanes at a time.
typedef struct { Runs runs; int tasks, steps, per_item, items_per_split, span, split_stride; } Sizes;

// The steps [first, last) of some tasks. The results of this split lie `offset` further on.
typedef struct { int task, tasks, first, last, offset; } Share;

#define STRETCH 128
#define WIDTH 8

// The first KEPT axes count rows, and the rest their terms. A work-group is a rectangle of
// 2^log_width rows by as many workers as fit; it takes one split, `span` terms, of each row.
typedef struct { int rows, terms, log_width, log_workers, groups_per_split, span, splits, split_stride; } Sizes;

// A worker takes the terms first, first + workers, ... below last. The next one of its row is `next_worker` items on.
typedef struct { int worker, workers, next_worker, first, last; bool has_row; } Share;

typedef struct { uint4 halves[2]; } Room;  // for the largest totals

// Terms are added in short stretches, then the stretches, then the workers, to keep rounding small.
// That order must not depend on how many terms a worker fetches at once, or on whether it holds them.
#define STRETCH 64

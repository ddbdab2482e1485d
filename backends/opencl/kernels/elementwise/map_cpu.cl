typedef struct { Runs runs; int per_item; } Sizes;

ENTRY(map) {
  const int first = GROUP_NUMBER * s.per_item;
  const int last = LESSER(first + s.per_item, s.runs.rows * s.runs.per_row);
  for (int number = first; number < last; number++) {
    int at[RANK];
    const int count = locate(g, s.runs, number, 0, RANK, at);
    run(ARGUMENTS, at, count);
  }
}

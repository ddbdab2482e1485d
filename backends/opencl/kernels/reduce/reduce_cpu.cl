ENTRY(reduce) {
  const int split = GROUP_NUMBER / s.items_per_split, first = GROUP_NUMBER % s.items_per_split * s.per_item;
  const int last = LESSER(first + s.per_item, s.tasks);
  Share my;
  my.first = split * s.span;
  my.last = my.first + LESSER(s.span, s.steps - my.first);
  my.offset = split * s.split_stride;
  const int is_few_runs = g.shape[LANE] > RUN && g.shape[LANE] <= 4 * RUN;  // such rows are best read one after another
  const int at_once = LANE < KEPT || is_few_runs ? 1 : HELD ? LESSER(WAYS, HELD / (s.span * s.runs.length)) : WAYS;
  Rows rows;
  Held held;
  for (my.task = first; my.task < last; my.task += at_once) {
    my.tasks = LESSER(at_once, last - my.task);
    run_sweeps(ARGUMENTS, s, my, &rows, &held);
  }
}

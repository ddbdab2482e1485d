ENTRY(reduce) {
  const int split = GROUP_NUMBER / s.items_per_split, first = GROUP_NUMBER % s.items_per_split * s.per_item;
  const int last = LESSER(first + s.per_item, s.tasks);
  Share my;
  my.first = split * s.span;
  my.last = my.first + LESSER(s.span, s.steps - my.first);
  my.offset = split * s.split_stride;
  Rows rows;
  Held held;
  for (my.task = first; my.task < last; my.task += TASKS_AT_ONCE) {
    my.tasks = LESSER(TASKS_AT_ONCE, last - my.task);
    run_sweeps(ARGUMENTS, s, my, &rows, &held);
  }
}

#if JOINS
KERNEL void reduce(global int *workspace, PARAMETERS, const Sizes s) {
  local int finished;
#else
ENTRY(reduce) {
#endif
  LOCAL_ARRAY(ROOM, totals_room);
  const int id = get_local_id(0), width = GROUP_SIZE >> LOG_WORKERS;
  const uint group = GROUP_NUMBER;
  const int split = group / s.groups_per_split, rectangle = group - split * s.groups_per_split;
  // Neighbouring work-items run along the lane axis, whichever side it is on.
  const int number = rectangle * width + (LANE < KEPT ? id & (width - 1) : id >> LOG_WORKERS);
  Share my;
  my.workers = 1 << LOG_WORKERS;
  my.worker = LANE < KEPT ? id >> s.log_width : id & (my.workers - 1);
  my.next_worker = LANE < KEPT ? width : 1;
  my.has_row = number < s.rows;
  my.first = split * s.span + my.worker;
  my.last = my.has_row ? split * s.span + LESSER(s.span, s.terms - split * s.span) : 0;

  int at[RANK];
  UNROLL for (int axis = KEPT; axis < RANK; axis++) at[axis] = 0;
  unravel(g, number, 0, KEPT, NO_AXIS, at);
  Row row;
  Element held[GREATER(HELD, 1)];
  run_sweeps(ARGUMENTS, my, at, &row, held, totals_room);

#if JOINS
  global volatile Totals_0 *parts = (global volatile Totals_0 *)(workspace + COUNTERS) + number;
  if (my.worker == 0 && my.has_row) leave(parts + split * s.rows, &row);
  if (!is_last_to_finish(workspace + rectangle, &finished, s.splits)) return;
  DEVICE_FENCE;
  if (id == 0) workspace[rectangle] = 0;
  join(parts, s, my, &row, (local Totals_0 *)totals_room);
#else
  BARRIER;  // a row's result may replace what its other workers have read
#endif

  UNROLL for (int axis = KEPT; axis < RANK; axis++) at[axis] = 0;
  if (my.worker == 0 && my.has_row) CONCLUDE(ARGUMENTS, at, &row, JOINS ? 0 : split * s.split_stride);
}

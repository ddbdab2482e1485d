// One work-item runs control, and small steps with it. A large step takes a launch of many, and control goes on in the next.

KERNEL void loops(global Signals *signals, global char *arena OWN_BUFFERS) {
  global State *s = (global State *)(signals + 1);
  global Partial *totals = (global Partial *)arena;
  const int workers = get_num_groups(0), worker = get_group_id(0);
  POINTERS
  if (workers > 1) {
    if (s->status == WIDE) run_step(s, signals, worker, workers, totals + worker BUFFERS);
  } else if (s->status != STOPPED) {
    if (s->status == WIDE)
      for (int other = 1; other < s->groups; other++) totals[0] = joined(s->step, totals[0], totals[other]);
    s->status = STOPPED;
    control(s, signals, totals BUFFERS);
  }
}

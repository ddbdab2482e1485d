// The first work-item of the leading group runs control, until a step is due. Its group then runs a narrow step, with
// a barrier on each side. For a wide one it saves the state and ends, and a launch of all groups follows.

#define LEADING 0
#define WORKING 1
#define RESIDENT 2  // or more, as the number of the launch: all groups stay, and meet through memory

INLINE void copy_in(local State *s, volatile global const Signals *signals) {
  volatile global const uint *saved = (volatile global const uint *)(signals + 1);
  for (int k = get_local_id(0); k < sizeof(State) / 4; k += GROUP_SIZE) ((local uint *)s)[k] = saved[k];
}

INLINE void copy_out(local const State *s, volatile global Signals *signals) {
  volatile global uint *saved = (volatile global uint *)(signals + 1);
  for (int k = get_local_id(0); k < sizeof(State) / 4; k += GROUP_SIZE) saved[k] = ((local const uint *)s)[k];
}

// Joins the results of the first `count` work-items into parts[0], always in the same order.
INLINE void join_parts(local Partial *parts, const Partial mine, const int step, const int count) {
  const int id = get_local_id(0);
  if (count) parts[id] = mine;
  for (int apart = 1; apart < count; apart *= 2) {
    LOCAL_BARRIER;
    if (id % (2 * apart) == 0 && id + apart < count) parts[id] = joined(step, parts[id], parts[id + apart]);
  }
  BARRIER;
}

#ifdef FENCE
// Safe only if all groups run at once. After about a minute, an error is better than a hung device.
INLINE void await_value(volatile global const uint *word, const uint wanted) {
  if (get_local_id(0) == 0) {
    for (uint tries = 0; *word != wanted;)
      if (++tries == 1u << 28) TRAP;
    FENCE;
  }
  BARRIER;
}

INLINE void publish(local const State *s, volatile global Signals *signals, const uint round) {
  copy_out(s, signals);
  BARRIER;
  if (get_local_id(0) == 0) {
    signals->arrived = 0;
    FENCE;
    signals->round = round;
  }
}
#endif

KERNEL void loops(global Signals *signals, global char *arena OWN_BUFFERS, const int role) {
  local State state;
  local Partial parts[HAS_REDUCTIONS ? GROUP_SIZE : 1];
  local State *s = &state;
  global Partial *totals = (global Partial *)arena;
  const int id = get_local_id(0), group = get_group_id(0);
  const bool leads = role != WORKING && group == 0;
#ifdef FENCE
  const bool stays = role >= RESIDENT;
  uint round = (uint)role << 20;
#else
  const bool stays = false;
#endif
  if (leads || !stays) copy_in(s, signals);
  BARRIER;
  bool goes_on = stays || (!s->has_paused && (leads ? s->status != STOPPED : s->status == WIDE));
  bool is_wide_due = role != LEADING;  // a leader that finds a wide step comes after the launch that ran it
  long fuel = leads ? s->fuel_left : -1;
  bool has_fuel = leads;
  while (goes_on) {
#ifdef FENCE
    if (stays && leads && s->status == WIDE) publish(s, signals, ++round);
    if (stays && !leads) {
      await_value(&signals->round, ++round);
      copy_in(s, signals);
      BARRIER;
      if (s->is_over) break;
    }
#endif
    POINTERS
    const int status = s->status, step = s->step, groups = s->groups;
    const bool is_wide = status == WIDE, runs = is_wide ? is_wide_due : status == NARROW;
    const bool reduces = status != GOING && has_reductions(step);
    if (!has_fuel) fuel = s->fuel, has_fuel = true;
    Partial mine = {0};
    if (runs) run_step(s, signals, is_wide ? get_global_id(0) : id, (is_wide ? groups : 1) * GROUP_SIZE, &mine, &fuel BUFFERS);
    join_parts(parts, mine, step, runs && reduces ? GROUP_SIZE : 0);
    if (is_wide && runs && reduces && id == 0) totals[group] = parts[0];
#ifdef FENCE
    if (stays && is_wide) {
      if (id == 0) {
        FENCE;
        atomic_inc(&signals->arrived);
      }
      if (!leads) continue;
      await_value(&signals->arrived, groups);
    }
#endif
    if (!leads) break;
#if HAS_REDUCTIONS
    if (is_wide && reduces && id < groups) {
      mine = totals[id];
      for (int other = id + GROUP_SIZE; other < groups; other += GROUP_SIZE) mine = joined(step, mine, totals[other]);
    }
    join_parts(parts, mine, step, is_wide && reduces ? LESSER(groups, GROUP_SIZE) : 0);
#endif
    if (id == 0) {
      s->status = STOPPED;
      control(s, signals, parts, &fuel BUFFERS);
      s->fuel_left = fuel;
      s->has_paused = fuel < 0 && s->status != STOPPED;
      s->is_over = s->has_paused || s->status == STOPPED || (s->status == WIDE && !stays);
    }
    BARRIER;
    goes_on = !s->is_over;
    if (!goes_on) {
#ifdef FENCE
      if (stays) publish(s, signals, ++round);
#endif
      if (!stays) copy_out(s, signals);
    }
  }
}

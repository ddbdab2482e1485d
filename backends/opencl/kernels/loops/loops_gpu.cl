// The first work-item of the leading group runs control, until a step is due. Its group then runs a narrow step, with
// a barrier on each side. For a wide one it saves the state and ends, and a launch of all groups follows.
//
// Where FENCE is defined, all groups may instead stay for the whole launch. They then meet through memory after each
// wide step. The leader publishes the state for the next one, unless each group can run control that far by itself.

#define LEADING 0
#define WORKING 1
#define RESIDENT 2  // or more, as the number of the launch

#define JOINED_AT_ONCE 8

INLINE void copy_in(local State *s, volatile global const Signals *signals) {
  volatile global const uint *saved = (volatile global const uint *)(signals + 1);
  for (int k = get_local_id(0); k < sizeof(State) / 4; k += GROUP_SIZE) ((local uint *)s)[k] = saved[k];
}

INLINE void copy_out(local const State *s, volatile global Signals *signals) {
  volatile global uint *saved = (volatile global uint *)(signals + 1);
  for (int k = get_local_id(0); k < sizeof(State) / 4; k += GROUP_SIZE) saved[k] = ((local const uint *)s)[k];
}

// Joins the results of the first `count` work-items into parts[0], always in the same order.
INLINE void join_parts(local Partial *parts, Partial mine, const int step, int count) {
  const int id = get_local_id(0);
  if (id < count) parts[id] = mine;
  while (count > 1) {
    const int joiners = (count + JOINED_AT_ONCE - 1) / JOINED_AT_ONCE;
    LOCAL_BARRIER;
    if (id < joiners) {
      for (int other = id + joiners; other < count; other += joiners) mine = joined(step, mine, parts[other]);
      parts[id] = mine;
    }
    count = joiners;
  }
  BARRIER;
}

#ifdef FENCE
// Until the word is `least`, or less than `slack` beyond that. Safe only if all groups run at once.
// After about a minute, an error is better than a hung device.
INLINE void await_value(volatile global const uint *word, const uint least, const uint slack) {
  if (get_local_id(0) == 0) {
    for (uint tries = 0; *word - least >= slack;)
      if (++tries == 1u << 28) TRAP;
    FENCE;
  }
  BARRIER;
}

INLINE void publish(local const State *s, volatile global Signals *signals, const uint round, const bool is_first) {
  copy_out(s, signals);
  BARRIER;
  if (get_local_id(0) == 0) {
    if (is_first) signals->arrived = 0;
    FENCE;
    signals->round = round;
  }
}
#endif

KERNEL void loops(global Signals *signals, global char *arena OWN_BUFFERS, const int role) {
  local State state;
  local Partial parts[HAS_REDUCTIONS ? GROUP_SIZE : 1];
  local State *s = &state;
  const int id = get_local_id(0), group = get_group_id(0);
  const bool leads = role != WORKING && group == 0;
  uint meetings = 0;
#ifdef FENCE
  const bool stays = role >= RESIDENT;
  uint round = (uint)role << 20;
#else
  bool stays = false;  // were it const, Clang would warn of each test
#endif
  if (leads || !stays) copy_in(s, signals);
  BARRIER;
  bool goes_on = stays || (!s->has_paused && (leads ? s->status != STOPPED : s->status == WIDE));
  bool is_wide_due = role != LEADING;  // a leader that finds a wide step comes after the launch that ran it
  bool is_known_to_all = false;        // each group has run control up to the wide step that is due
  long fuel = leads ? s->fuel_left : -1;
  bool has_fuel = leads;
  while (goes_on) {
#ifdef FENCE
    if (stays && !is_known_to_all) {
      if (leads && s->status == WIDE) publish(s, signals, ++round, meetings == 0);
      if (!leads) {
        await_value(&signals->round, ++round, 1);
        copy_in(s, signals);
        BARRIER;
        if (s->is_over) break;
      }
    }
#endif
    POINTERS
    const int status = s->status, step = s->step, groups = s->groups;
    const bool is_wide = status == WIDE, runs = is_wide ? is_wide_due : status == NARROW;
    const bool reduces = status != GOING && has_reductions(step), all_go_on = stays && is_wide && is_open(step);
    // One group may still read the totals of the last wide step while another writes those of this one.
    global Partial *totals = (global Partial *)arena + meetings % 2 * groups;
    if (!has_fuel) fuel = s->fuel, has_fuel = true;
    Partial mine = {0};
    if (runs) run_step(s, signals, (is_wide ? groups : 1) * GROUP_SIZE, &mine, &fuel BUFFERS);
    join_parts(parts, mine, step, runs && reduces ? GROUP_SIZE : 0);
    if (is_wide && runs && reduces && id == 0) totals[group] = parts[0];
    is_known_to_all = false;
#ifdef FENCE
    if (stays && is_wide) {
      meetings++;
      if (id == 0) {
        FENCE;
        atomic_inc(&signals->arrived);
      }
      if (!leads && !all_go_on) continue;
      await_value(&signals->arrived, meetings * groups, groups);
    }
#endif
    if (!leads && !stays) break;
#if HAS_REDUCTIONS
    if (is_wide && reduces && id < groups) {
      mine = totals[id];
      for (int other = id + GROUP_SIZE; other < groups; other += GROUP_SIZE) mine = joined(step, mine, totals[other]);
    }
    join_parts(parts, mine, step, is_wide && reduces ? LESSER(groups, GROUP_SIZE) : 0);
#endif
    if (id == 0) {
      long left = leads ? fuel : s->fuel_left;  // all groups must run out at the same point
      s->status = STOPPED;
      control(s, signals, parts, &left BUFFERS);
      if (leads) fuel = left;
      s->fuel_left = left;
      s->has_paused = left < 0 && s->status != STOPPED;
      s->is_over = s->has_paused || s->status == STOPPED || (s->status == WIDE && !stays);
    }
    BARRIER;
    is_known_to_all = all_go_on && s->status == WIDE && !s->is_over;
    goes_on = !leads || !s->is_over;
    if (!goes_on) {
#ifdef FENCE
      if (stays) publish(s, signals, ++round, false);
#endif
      if (!stays) copy_out(s, signals);
    }
  }
}

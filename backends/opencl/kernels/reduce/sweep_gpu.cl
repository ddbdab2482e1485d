// One sweep. See compiler/sweeps.py for how the suffixes are filled in.
typedef struct {
  T_R t_R;
#if !REDUCES_S
  char none;
#endif
} Totals_S;

INLINE Totals_S neutral_S(void) {
  Totals_S totals;
  totals.t_R = NEUTRAL_R;
#if !REDUCES_S
  totals.none = 0;
#endif
  return totals;
}

INLINE Totals_S combined_S(Totals_S a, const Totals_S b) {
  a.t_R = combine_R(a.t_R, b.t_R);
  return a;
}

// Leaves each row's totals with its first worker.
INLINE Totals_S reduce_workers_S(local Totals_S *room, Totals_S own, const Share my) {
  const int id = get_local_id(0);
  room[id] = own;
  for (int distance = my.workers / 2; distance > 0; distance /= 2) {
    LOCAL_BARRIER;
    if (my.worker < distance) {
      own = combined_S(own, room[id + distance * my.next_worker]);
      room[id] = own;
    }
  }
  return own;
}

INLINE void load_S(PARAMETERS, int *at, const int term, Element *e) {
  unravel(g, term, KEPT, RANK, NO_AXIS, at);
  fetch_S(ARGUMENTS, at, e);
}

INLINE Totals_S take_S(PARAMETERS, int *at, const int term, const Row *row, Element *e, Totals_S totals) {
  unravel(g, term, KEPT, RANK, NO_AXIS, at);
  evaluate_S(ARGUMENTS, at, row, e);
  totals.t_R = combine_R(totals.t_R, e->t_R);
  return totals;
}

#if HELD
// A worker has from CERTAIN to HELD terms, which stay in registers.
// Past the end, it reads its first again rather than branch.
INLINE Totals_S walk_S(PARAMETERS, const Share my, int *at, const Row *row, Element *held) {
  Totals_S part = neutral_S();
  if (my.first < my.last) {
    UNROLL for (int done = 0; done < HELD; done += EACH_S) {
      UNROLL for (int e = 0; e < EACH_S; e++) {
        const int term = my.first + (done + e) * my.workers;
        load_S(ARGUMENTS, at, done + e < CERTAIN || term < my.last ? term : my.first, held + done + e);
      }
      UNROLL for (int e = 0; e < EACH_S; e++) {
        const int term = my.first + (done + e) * my.workers;
        if (done + e < CERTAIN || term < my.last) part = take_S(ARGUMENTS, at, term, row, held + done + e, part);
      }
    }
  }
  return combined_S(neutral_S(), part);
}
#else
INLINE Totals_S walk_S(PARAMETERS, const Share my, int *at, const Row *row, Element *held) {
  Totals_S totals = neutral_S();
  for (int term = my.first; term < my.last;) {
    const int end = LESSER(my.last, term + STRETCH * my.workers);
    Totals_S part = neutral_S();
    for (; term + (EACH_S - 1) * my.workers < end; term += EACH_S * my.workers) {
      Element few[EACH_S];
      UNROLL for (int e = 0; e < EACH_S; e++) load_S(ARGUMENTS, at, term + e * my.workers, few + e);
      UNROLL for (int e = 0; e < EACH_S; e++) part = take_S(ARGUMENTS, at, term + e * my.workers, row, few + e, part);
    }
#if EACH_S > 1
    ROLLED for (; term < end; term += my.workers) {
      Element one;
      load_S(ARGUMENTS, at, term, &one);
      part = take_S(ARGUMENTS, at, term, row, &one, part);
    }
#endif
    totals = combined_S(totals, part);
  }
  return totals;
}
#endif

// After the last sweep only the first worker has the totals. After another, all know what the next one needs.
INLINE void sweep_S(PARAMETERS, const Share my, int *at, Row *row, Element *held, local ROOM *any_room) {
  local Totals_S *room = (local Totals_S *)any_room;
  Totals_S totals = walk_S(ARGUMENTS, my, at, row, held);
#if REDUCES_S
  totals = reduce_workers_S(room, totals, my);
#endif
#if !IS_LAST_S
  LOCAL_BARRIER;
  totals = room[get_local_id(0) - my.worker * my.next_worker];
  LOCAL_BARRIER;
#endif
  row->t_R = totals.t_R;
#if !IS_LAST_S
  if (my.has_row) conclude_S(ARGUMENTS, at, row, 0);
#endif
}

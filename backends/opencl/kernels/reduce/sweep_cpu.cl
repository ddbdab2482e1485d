// One sweep. See compiler/sweeps.py for how the suffixes are filled in.

// Take `count` lanes of each of `ways` runs. Terms are held at `position`, and `length` further on for each run.
INLINE void run_in_turns_S(PARAMETERS, int at[WAYS][RANK], const int ways, const int count, Rows *rows,
                           Totals_S *totals, Held *held, const int position, const int length) {
  const int piece = REDUCES_S ? PIECE : RUN;
  // Short rows share pages, and the processor fetches ahead only where a page is read in order.
  const int turn = g.shape[LANE] <= 4 * RUN ? count : piece;
  int start = 0;
#if IS_LIGHT  // it waits for memory, and the processor fetches further ahead for a load that keeps to one row
  if (g.shape[LANE] > 4 * RUN && ways == WAYS)
    ROLLED for (; start < count / piece * piece; start += 16)
      UNROLL for (int way = 0; way < WAYS; way++) {
        const int row = LANE < KEPT ? start : way, total = LANE < KEPT ? start : way * PIECE + start % PIECE;
        run_S(ARGUMENTS, at[way], 16, rows, row, totals, total, held, position + way * length + start);
        at[way][LANE] += 16;
      }
#endif
  for (; start < count; start += turn)
    ROLLED for (int way = 0; way < ways; way++)
      ROLLED for (int done = start; done < LESSER(start + turn, count); done += piece) {
        const int row = LANE < KEPT ? done : way, total = LANE < KEPT ? done : way * PIECE;
        run_S(ARGUMENTS, at[way], LESSER(piece, count - done), rows, row, totals, total, held, position + way * length + done);
        at[way][LANE] += piece;
      }
}

#if LANE < KEPT
// A task is a run of rows, and a step adds one term to each.
INLINE void sweep_S(PARAMETERS, const Sizes s, const Share my, Rows *rows, Held *held) {
  const int held_per_step = HELD ? s.runs.length : 0;
  Totals_S part;
  int corner[RANK], at[WAYS][RANK];
  const int count = locate(g, s.runs, my.task, 0, KEPT, corner);
  EACH_OF_RUN rows->t_R[i] = NEUTRAL_R;
  for (int start = my.first; start < my.last; start += STRETCH) {
    EACH_OF_RUN set_total_R(&part, i, NEUTRAL_R);
    for (int step = start; step < LESSER(start + STRETCH, my.last); step += WAYS) {
      const int ways = LESSER(WAYS, my.last - step);
      ROLLED for (int way = 0; way < ways; way++) {
        UNROLL for (int axis = 0; axis < KEPT; axis++) at[way][axis] = corner[axis];
        unravel(g, step + way, KEPT, RANK, NO_AXIS, at[way]);
      }
      run_in_turns_S(ARGUMENTS, at, ways, count, rows, &part, held, step * held_per_step, held_per_step);
    }
    EACH_OF_RUN rows->t_R[i] = combine_R(rows->t_R[i], total_R(&part, i));
  }
  UNROLL for (int axis = KEPT; axis < RANK; axis++) corner[axis] = 0;
  for (int done = 0; done < count; done += RUN, corner[LANE] += RUN)
    conclude_S(ARGUMENTS, corner, LESSER(RUN, count - done), rows, done, my.offset);
}

#else
#define join_R(totals, i, far) set_total_R(totals, i, combine_R(total_R(totals, i), total_R(totals, i + far)))

// Leaves the result in the first of the totals.
INLINE void reduce_in_halves_S(Totals_S *totals, const int first, int count) {
  count = (count + WIDTH - 1) / WIDTH * WIDTH;
  while (count > WIDTH) {
    const int left = (count / WIDTH + 1) / 2 * WIDTH;
    INDEPENDENT for (ptrdiff_t i = first; i < first + count - left; i++) join_R(totals, i, left);
    count = left;
  }
  UNROLL for (int left = WIDTH / 2; left > 0; left /= 2) {
    UNROLL for (int i = 0; i < left; i++) join_R(totals, (ptrdiff_t)first + i, left);
  }
}

// A task is one row, and a step adds a run of terms to its totals.
INLINE void sweep_S(PARAMETERS, const Sizes s, const Share my, Rows *rows, Held *held) {
  const int held_per_step = HELD ? s.runs.length : 0;
  Totals_S totals;
  int at[WAYS][RANK];
  ROLLED for (int way = 0; way < my.tasks; way++) {
    unravel(g, my.task + way, 0, KEPT, NO_AXIS, at[way]);
    // All of them, though a short row needs fewer: Intel's compiler gets the shorter loop wrong.
    for (int i = 0; i < PIECE; i++) set_total_R(&totals, way * PIECE + i, NEUTRAL_R);
  }
  for (int step = my.first; step < my.last; step++) {
    const int length = locate(g, s.runs, step, KEPT, RANK, at[0]);
    UNROLL for (int way = 1; way < WAYS; way++) UNROLL for (int axis = KEPT; axis < RANK; axis++) at[way][axis] = at[0][axis];
    run_in_turns_S(ARGUMENTS, at, my.tasks, length, rows, &totals, held, step * held_per_step, s.span * held_per_step);
  }
  ROLLED for (int way = 0; way < my.tasks; way++) {
    reduce_in_halves_S(&totals, way * PIECE, LESSER(g.shape[LANE], PIECE));
    rows->t_R[way] = total_R(&totals, way * PIECE);
    conclude_S(ARGUMENTS, at[way], 1, rows, way, my.offset);
  }
}
#endif

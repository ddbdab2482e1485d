// Householder steps towards a tridiagonal matrix, by work-groups that exchange one round of messages for each.
//
// Rows and columns are numbered from the end here, so that those below `live` remain. Rows are dealt out to the groups.
// A group holds its first rows in registers, and as many more as fit in local memory. It has all of each vector.
// One pass over the rows applies the last step's change, A -= v u^H + p v^H, and multiplies by the next column x.
// Each row's product and first entry then go to all groups, which find the next v, p, u and x for themselves.
typedef struct { int n, order, steps, groups; } Sizes;

#define WARPS (GROUP_SIZE / 32)
#define WATCHERS 32  // work-items that wait for the first news. More would slow it down
#define AT(row, column) corner[-(row) * s.n - (column)]

// A work-item has EACH columns. Throughout a launch, the live ones end among the last of those.
#define EACH_COLUMN UNROLL for (int e = 0, column = id; e < EACH; e++, column += GROUP_SIZE)
#define LAST (EACH - 1)
#define IS_LIVE (e < LAST || column < live)
#define IS_HEAD (e == LAST && column == live - 1)

// A group numbers its own rows from 0, and takes them in batches.
#define EACH_IN(batch) UNROLL for (int r = 0, own = first; r < batch; r++, own++)
#define EACH_HELD_BATCH UNROLL for (int first = 0; first < HELD; first += BATCH)
#define OWN_ROWS ((live - group + s.groups - 1) / s.groups)
#define IN_ROW(row) (&AT(row, id))[-e * GROUP_SIZE]  // one address serves all columns
#define IN_MATRIX(own) IN_ROW((own) * s.groups + group)
#define IN_CACHE(own) (cache + (((own) - HELD) * s.order + id))[e * GROUP_SIZE]

#define PARTS (int)(sizeof(T) / 4)
#define EACH_PART UNROLL for (int k = 0; k < PARTS; k++)
typedef union { struct { T dot, edge; } row; uint2 words[PARTS]; } News;
typedef struct { T v, p; } ALIGNED(2 * sizeof(T)) RowFactors;

// Sum each of `count` values over the warp. The lanes are cut into `count` runs, and each run gets one of the sums.
INLINE T warp_sums(T *values, const int count) {
  UNROLL for (int level = 0; level < 5; level++) {
    const int bit = 16 >> level, kept = count >> (level + 1);
    const bool is_upper = get_local_id(0) & bit;
    if (kept == 0) values[0] += warp_exchange(values[0], bit);
    UNROLL for (int k = 0; k < BATCH / 2; k++)
      if (k < kept) {
        const T lower = values[k], upper = values[k + kept];
        values[k] = (is_upper ? upper : lower) + warp_exchange(is_upper ? lower : upper, bit);
      }
  }
  return values[0];
}

#define SHARE_DOTS(sums, batch) dots[first + lane / (32 / batch)][warp] = warp_sums(sums, batch)

INLINE T sum_of_warps(local const T *parts) {
  T sums[4] = {parts[0], parts[1], parts[2], parts[3]};
  UNROLL for (int k = 4; k < WARPS; k++) sums[k % 4] += parts[k];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Change a work-item's part of a row, and return its product with x.
INLINE T update(T *a, const RowFactors row, const T *v, const T *u, const T *x) {
  T sum = ZERO;
  UNROLL for (int e = 0; e < EACH; e++) {
    a[e] = a[e] - TIMES(row.v, CONJUGATE(u[e])) - TIMES(row.p, CONJUGATE(v[e]));
    sum += TIMES(a[e], x[e]);
  }
  return sum;
}

INLINE void await_news(News *news, global const Slot *slots, const int pitch, const int live, const uint tag) {
  const int id = get_local_id(0);
  Slot seen[EACH][PARTS];
  bool is_complete = false;
  EACH_PART seen[LAST][k] = (Slot)upsample(tag, 0u);
  for (uint tries = 0; !is_complete; count_try(&tries)) {
    EACH_COLUMN EACH_PART if (IS_LIVE) seen[e][k] = peek(slots + (k * pitch + id) + e * GROUP_SIZE);
    is_complete = true;
    EACH_COLUMN EACH_PART is_complete &= has_tag(seen[e][k], tag);
  }
  EACH_COLUMN EACH_PART news[e].words[k] = words_of(seen[e][k]);
}

KERNEL void tridiagonal_grid(global T *matrices, global R *all_bands, global T *all_taus, global Slot *mailboxes,
                             const Sizes s) {
  local T cache[CACHE], dots[MOST_ROWS][WARPS + 1], edges[MOST_ROWS];
  local T tails[WARPS] ALIGNED(16), forms[WARPS] ALIGNED(16), x_at_head, p_at_head;
  local RowFactors factors[MOST_ROWS];
  local Reflector shared_reflector;
  const int id = get_local_id(0), lane = id % 32, warp = id / 32, last_column = LAST * GROUP_SIZE + id;
  const int matrix = get_group_id(0) / s.groups, group = get_group_id(0) % s.groups;
  global T *corner = matrices + ((matrix + 1) * s.n * s.n - 1), *taus = all_taus + matrix * 2 * s.n;
  global R *bands = all_bands + matrix * 2 * s.n;
  int live = s.order - 1, rows = OWN_ROWS;
  const int resident = HELD + CACHE / s.order / BATCH * BATCH;

  T x[EACH], v[EACH], u[EACH], held[GREATER(HELD, 1)][EACH];
  EACH_COLUMN x[e] = IS_LIVE ? CONJUGATE(IN_ROW(live)) : ZERO, v[e] = u[e] = ZERO;
  UNROLL for (int own = 0; own < HELD; own++) EACH_COLUMN held[own][e] = own < rows && IS_LIVE ? IN_MATRIX(own) : ZERO;
  for (int own = HELD; own < LESSER(rows, resident); own++) EACH_COLUMN if (IS_LIVE) IN_CACHE(own) = IN_MATRIX(own);
  if (id < MOST_ROWS) factors[id].v = factors[id].p = ZERO;
  if (id == 0 && group == 0 && s.order == s.n) bands[0] = 0, bands[1] = REAL_PART(AT(live, live));
  // A bit for each of this work-item's columns whose row the group has. Those rows are evenly spaced.
  int owned = 0, first_owned = 0, owned_apart = 0;
  for (int e = LAST, column = last_column; e >= 0; e--, column -= GROUP_SIZE)
    if (column % s.groups == group)
      owned |= 1 << e, owned_apart = first_owned - column / s.groups, first_owned = column / s.groups;
  LOCAL_BARRIER;

  ROLLED for (int step = 0;; step++) {
    const bool has_head = last_column == live - 1;
    if (has_head) x_at_head = x[LAST];
    if (last_column >= live - 1) x[LAST] = ZERO;
    T tail = ZERO;
    EACH_COLUMN tail += FROM_REAL(SQUARED(x[e]));
    tails[warp] = warp_sums(&tail, 1);

    // A batch may run on into rows that are finished, whose results nobody reads.
    T sums[BATCH];
    EACH_HELD_BATCH {
      EACH_IN(BATCH) {
        sums[r] = update(held[own], factors[own], v, u, x);
        if (has_head) edges[own] = held[own][LAST];
      }
      SHARE_DOTS(sums, BATCH);
    }
    ROLLED for (int first = HELD; first < LESSER(rows, resident); first += BATCH) {
      EACH_IN(BATCH) {
        T a[EACH];
        EACH_COLUMN a[e] = IS_LIVE ? IN_CACHE(own) : ZERO;
        sums[r] = update(a, factors[own], v, u, x);
        EACH_COLUMN if (IS_LIVE) IN_CACHE(own) = a[e];
        if (has_head) edges[own] = a[LAST];
      }
      SHARE_DOTS(sums, BATCH);
    }
    const int pairs = (rows - resident + 1) / 2;
    ROLLED for (int pair = 0; pair < pairs; pair++) {
      const int first = resident + 2 * (step % 2 ? pairs - 1 - pair : pair);  // to and fro, for the card's cache
      T a[2][EACH];
      EACH_IN(2) EACH_COLUMN a[r][e] = own < rows && IS_LIVE ? IN_MATRIX(own) : ZERO;
      EACH_IN(2) {
        sums[r] = update(a[r], factors[own], v, u, x);
        EACH_COLUMN if (own < rows && IS_LIVE) IN_MATRIX(own) = a[r][e];
        if (has_head) edges[own] = a[r][LAST];
      }
      SHARE_DOTS(sums, 2);
    }
    if (step == s.steps) break;  // this pass only brought the matrix up to date
    BARRIER;

    const uint tag = s.n - live;
    global Slot *slots = mailboxes + (2 * matrix + tag % 2) * PARTS * s.n;
    News news[EACH];
    if (id < rows) {
      news[0].row.dot = sum_of_warps(dots[id]), news[0].row.edge = edges[id];
      EACH_PART post(slots + k * s.n + id * s.groups + group, tag, news[0].words[k]);
    }
    const bool is_last = step + 1 == s.steps;
    if (group >= live - 1 && !is_last) return;  // nobody would wait for a group that has no rows left
    if (id == GROUP_SIZE - 1) shared_reflector = reflector(x_at_head, REAL_PART(sum_of_warps(tails)));
    if (id < LESSER(live, WATCHERS)) await(slots + (PARTS - 1) * s.n + id, tag);
    LOCAL_BARRIER;
    await_news(news, slots, s.n, live, tag);

    const Reflector h = shared_reflector;
    T form = ZERO;  // v^H A v
    EACH_COLUMN {
      const T product = news[e].row.edge + TIMES(news[e].row.dot, h.scale);
      v[e] = IS_HEAD ? ONE : TIMES(x[e], h.scale);
      u[e] = TIMES(h.tau, product);
      x[e] = news[e].row.edge - u[e];
      form += TIMES(CONJUGATE(v[e]), product);
    }
    forms[warp] = warp_sums(&form, 1);
    if (has_head) p_at_head = u[LAST];
    if (owned) {
      int own = first_owned;
      EACH_COLUMN if (owned >> e & 1 && IS_LIVE) factors[own] = (RowFactors){v[e], u[e]}, own += owned_apart;
    }
    LOCAL_BARRIER;

    const R shift = SQUARED(h.tau) * REAL_PART(sum_of_warps(forms));
    const T u_at_head = p_at_head - FROM_REAL(shift);
    EACH_COLUMN u[e] -= v[e] * shift, x[e] -= TIMES(v[e], CONJUGATE(u_at_head));
    if (id < rows) AT(id * s.groups + group, live) = factors[id].v;
    if (has_head && group == 0) bands[2 * tag] = h.beta, bands[2 * tag + 1] = REAL_PART(x[LAST]), taus[2 * tag] = h.tau;
    if (!is_last) live--, rows -= (rows - 1) * s.groups + group == live;
  }

  UNROLL for (int own = 0; own < HELD; own++) EACH_COLUMN if (own < rows && IS_LIVE) IN_MATRIX(own) = held[own][e];
  for (int own = HELD; own < LESSER(rows, resident); own++) EACH_COLUMN if (IS_LIVE) IN_MATRIX(own) = IN_CACHE(own);
}

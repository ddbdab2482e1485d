// Householder steps towards a tridiagonal matrix, by work-groups that exchange one round of messages for each.
//
// Rows and columns are numbered from the end here, so that those below `live` remain. Rows are dealt out to the groups,
// which keep as many as fit in local memory. Every group has all of each vector, spread over its registers.
// One pass over the rows applies the last step's change, A -= v u^H + p v^H, and multiplies by the next column x.
// Each row's product and first entry then go to all groups, which find the next v, p, u and x for themselves.
typedef struct { int n, order, steps, groups; } Sizes;

#define WARPS (GROUP_SIZE / 32)
#define AT(row, column) corner[-((row) * s.n + (column))]
#define EACH_COLUMN UNROLL for (int e = 0, column = id; e < EACH; e++, column += GROUP_SIZE)
#define EACH_ROW UNROLL for (int r = 0, own = first; r < ROWS; r++, own++)
#define ROW (own * s.groups + group)

#define PARTS (int)(sizeof(T) / 4)
#define EACH_PART UNROLL for (int k = 0; k < PARTS; k++)
typedef union { struct { T dot, edge; } row; uint2 words[PARTS]; } News;

// Sum each of `count` values over the warp. The lanes are cut into `count` runs, and each run gets one of the sums.
INLINE T warp_sums(T *values, const int count) {
  UNROLL for (int level = 0; level < 5; level++) {
    const int bit = 16 >> level, kept = count >> (level + 1);
    const bool is_upper = get_local_id(0) & bit;
    if (kept == 0) values[0] += warp_exchange(values[0], bit);
    UNROLL for (int k = 0; k < ROWS / 2; k++)
      if (k < kept) {
        const T lower = values[k], upper = values[k + kept];
        values[k] = (is_upper ? upper : lower) + warp_exchange(is_upper ? lower : upper, bit);
      }
  }
  return values[0];
}

INLINE T sum_of_warps(local const T *parts) {
  T sums[2] = {parts[0], parts[1]};
  UNROLL for (int k = 2; k < WARPS; k++) sums[k % 2] += parts[k];
  return sums[0] + sums[1];
}

INLINE void await_news(News *news, global const Slot *slots, const int pitch, const int live, const uint tag) {
  const int id = get_local_id(0);
  Slot seen[EACH][PARTS];
  bool is_complete = false;
  EACH_COLUMN EACH_PART seen[e][k] = (Slot)upsample(tag, 0u);
  for (uint tries = 0; !is_complete; count_try(&tries)) {
    EACH_COLUMN EACH_PART if (column < live) seen[e][k] = peek(slots + k * pitch + column);
    is_complete = true;
    EACH_COLUMN EACH_PART is_complete &= has_tag(seen[e][k], tag);
  }
  EACH_COLUMN EACH_PART news[e].words[k] = words_of(seen[e][k]);
}

KERNEL void tridiagonal_grid(global T *matrices, global R *all_bands, global T *all_taus, global Slot *mailboxes,
                             const Sizes s) {
  local T cache[CACHE], dots[MOST_ROWS][WARPS + 1], edges[MOST_ROWS], own_v[MOST_ROWS], own_p[MOST_ROWS];
  local T tails[WARPS], forms[WARPS], x_at_head, p_at_head;
  const int id = get_local_id(0), lane = id % 32, warp = id / 32;
  const int matrix = get_group_id(0) / s.groups, group = get_group_id(0) % s.groups, cached = CACHE / s.order;
  global T *corner = matrices + ((matrix + 1) * s.n * s.n - 1), *taus = all_taus + matrix * 2 * s.n;
  global R *bands = all_bands + matrix * 2 * s.n;

  T x[EACH], v[EACH], u[EACH];
  uint owned = 0;  // a bit for each of this work-item's columns whose row the group has
  EACH_COLUMN {
    x[e] = column < s.order ? CONJUGATE(AT(s.order - 1, column)) : ZERO, v[e] = u[e] = ZERO;
    owned |= (column % s.groups == group) << e;
  }
  if (id < MOST_ROWS) own_v[id] = own_p[id] = ZERO;
  if (id == 0 && group == 0 && s.order == s.n) bands[0] = 0, bands[1] = REAL_PART(AT(s.n - 1, s.n - 1));
  LOCAL_BARRIER;

  ROLLED for (int step = 0;; step++) {
    const bool is_over = step == s.steps;  // the last pass only brings the matrix up to date
    const int live = s.order - 1 - step + is_over, head = live - 1;
    T tail = ZERO;
    EACH_COLUMN {
      if (column == head) x_at_head = x[e];
      if (column >= head) x[e] = ZERO;
      tail += FROM_REAL(SQUARED(x[e]));
    }
    tail = warp_sums(&tail, 1);
    if (lane == 0) tails[warp] = tail;

    const int rows = (live - group + s.groups - 1) / s.groups, batches = (rows + ROWS - 1) / ROWS;
    ROLLED for (int batch = 0; batch < batches; batch++) {
      const int first = (step % 2 ? batches - 1 - batch : batch) * ROWS;  // to and fro, for the card's cache
      T a[ROWS][EACH], sums[ROWS];
      EACH_ROW {
        const int width = own < rows ? live : 0;
        if (own < cached && step > 0) {
          EACH_COLUMN a[r][e] = column < width ? cache[own * s.order + column] : ZERO;
        } else {
          EACH_COLUMN a[r][e] = column < width ? AT(ROW, column) : ZERO;
        }
      }
      EACH_ROW {
        const int width = own < rows ? live : 0;
        const T row_v = own_v[own], row_p = own_p[own];
        sums[r] = ZERO;
        EACH_COLUMN {
          a[r][e] = a[r][e] - TIMES(row_v, CONJUGATE(u[e])) - TIMES(row_p, CONJUGATE(v[e]));
          sums[r] += TIMES(a[r][e], x[e]);
          if (column == head) edges[own] = a[r][e];
        }
        if (own < cached && !is_over) {
          EACH_COLUMN if (column < width) cache[own * s.order + column] = a[r][e];
        } else {
          EACH_COLUMN if (column < width) AT(ROW, column) = a[r][e];
        }
      }
      const T sum = warp_sums(sums, ROWS);
      if (lane % (32 / ROWS) == 0) dots[first + lane / (32 / ROWS)][warp] = sum;
    }
    if (is_over) return;
    BARRIER;

    const uint tag = s.n - live;
    global Slot *slots = mailboxes + (2 * matrix + tag % 2) * PARTS * s.n;
    News news[EACH];
    if (id < rows) {
      news[0].row.dot = sum_of_warps(dots[id]), news[0].row.edge = edges[id];
      EACH_PART post(slots + k * s.n + id * s.groups + group, tag, news[0].words[k]);
    }
    if (group >= head && step + 1 < s.steps) return;  // nobody would wait for a group that has no rows left
    const Reflector h = reflector(x_at_head, REAL_PART(sum_of_warps(tails)));
    await_news(news, slots, s.n, live, tag);

    T form = ZERO;  // v^H A v
    EACH_COLUMN {
      const T product = news[e].row.edge + TIMES(news[e].row.dot, h.scale);
      v[e] = column == head ? ONE : TIMES(x[e], h.scale);
      u[e] = TIMES(h.tau, product);
      x[e] = news[e].row.edge - u[e];
      form += TIMES(CONJUGATE(v[e]), product);
      if (column == head) p_at_head = u[e];
      if (owned >> e & 1 && column < live) {
        own_v[column / s.groups] = v[e], own_p[column / s.groups] = u[e];
        AT(column, live) = v[e];
      }
    }
    form = warp_sums(&form, 1);
    if (lane == 0) forms[warp] = form;
    LOCAL_BARRIER;

    const R shift = SQUARED(h.tau) * REAL_PART(sum_of_warps(forms));
    const T u_at_head = p_at_head - FROM_REAL(shift);
    EACH_COLUMN {
      u[e] -= v[e] * shift;
      x[e] -= TIMES(v[e], CONJUGATE(u_at_head));
      if (column == head && group == 0) bands[2 * tag] = h.beta, bands[2 * tag + 1] = REAL_PART(x[e]), taus[2 * tag] = h.tau;
    }
  }
}

// What the kernel of a compiled program and the host tell each other. `state.py` has the same layout.

#define GOING 0    // control is to run
#define NARROW 1   // a step is due, for one work-group
#define WIDE 2     // a step is due, for all of them
#define STOPPED 3  // by a request or an error

typedef struct {
  int stop;    // the host asks a CPU's kernel to end
  int error;   // the number of the first check that failed
  int again;   // a work-item has run out of fuel in the middle of a step
  uint arrived, round, unused[3];
  long details[4];
} Signals;

#define STATE_HEADER int status, step, resume, request, is_wide, is_continued, has_paused, is_over; long fuel_left, unused;

#ifdef __clang__
#define UNLIKELY(condition) __builtin_expect(condition, 0)
#else
#define UNLIKELY(condition) (condition)
#endif

// These let the compiler add the terms of a sum in lanes, keep two vectors of them going, and fuse across statements.
#if defined(__clang__) && __clang_major__ >= 12 && !defined(__APPLE__)
#define ANY_ORDER _Pragma("clang fp reassociate(on)")
#define TWO_AT_A_TIME _Pragma("clang loop interleave_count(2)")
#if FAST_MATH
#pragma clang fp contract(fast)
#endif
#else
#define ANY_ORDER
#define TWO_AT_A_TIME
#endif

// `reciprocal` is LONG_MAX / divisor. A GPU has no instruction that divides.
INLINE long quotient_by_reciprocal(const long dividend, const long divisor, const long reciprocal) {
  const long estimate = mul_hi((ulong)dividend << 1, (ulong)reciprocal);
  return estimate + (dividend - estimate * divisor >= divisor);
}

INLINE void fail(volatile global Signals *signals, const int error, const long first, const long second) {
  if (atomic_cmpxchg(&signals->error, 0, error) == 0) signals->details[0] = first, signals->details[1] = second;
}

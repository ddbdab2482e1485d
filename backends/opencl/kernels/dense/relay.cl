// Work-groups that hand results on to later ones within a launch, on NVIDIA GPUs.
//
// A group's number is a ticket, and it waits only for lower ones, which have started. So there can be any number.
// Results go to a board whose bits start as ones. No published value has that pattern, so a reader
// can tell from each value whether it has arrived, and no fence is needed.
#define BOARD_HEADER 32  // words, of which the first counts tickets
#define BLANK UINT_MAX
#define EACH_LEADING_WORD(k) UNROLL for (int k = sizeof(R) / 4 - 1; k < sizeof(T) / 4; k += sizeof(R) / 4)
typedef union { T value; uint words[sizeof(T) / 4]; } Bits;

INLINE int take_ticket(global int *board, local int *ticket) {
  if (get_local_id(0) == 0) *ticket = atomic_inc(board) + 1;
  LOCAL_BARRIER;
  return *ticket;
}

INLINE T from_lane(const T value, const int lane) {
  Bits bits = {value};
  UNROLL for (int k = 0; k < sizeof(T) / 4; k++)
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(bits.words[k]) : "r"(lane));
  return bits.value;
}

// This changes only a NaN, into another.
INLINE void publish(volatile global T *slot, const T value) {
  Bits bits = {value};
  EACH_LEADING_WORD(k) bits.words[k] = LESSER(bits.words[k], BLANK - 1);
  *slot = bits.value;
}

// BLANK if `mark` is, or if the value has not arrived.
INLINE uint marked(uint mark, const T value) {
  const Bits bits = {value};
  EACH_LEADING_WORD(k) mark = GREATER(mark, bits.words[k]);
  return mark;
}

// x / divisor from the divisor's inverse, and exact where the quotient is. It is not finite if any of the three is not.
INLINE T quotient(const T x, const T divisor, const T inverse) {
  const T rough = TIMES(x, inverse);
  return rough + TIMES(x - TIMES(rough, divisor), inverse);
}

// Messages between the work-groups of one launch, on NVIDIA GPUs of compute capability 8 and later.
//
// This is safe only if all groups run at once, so launch no more than there are compute units.
// A message is two 32-bit words. Each travels with a tag in one 64-bit access, so no fence is needed.
// The mailbox starts as zeros, and every use of a slot needs a new tag above zero. Alternate between two
// sets of slots: a group that has heard from all others in one round may overwrite the round before.
typedef ulong2 Slot;

INLINE void post(global Slot *slot, const uint tag, const uint2 words) {
  asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};"
               :: "l"(slot), "l"(upsample(tag, words.x)), "l"(upsample(tag, words.y)) : "memory");
}

// What a slot holds now. Several of these can be on their way at once, which several `await`s cannot.
INLINE Slot peek(global const Slot *slot) {
  ulong first, second;
  asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];" : "=l"(first), "=l"(second) : "l"(slot) : "memory");
  return (Slot)(first, second);
}

INLINE bool has_tag(const Slot seen, const uint tag) {
  return ((uint)(seen.x >> 32) == tag) & ((uint)(seen.y >> 32) == tag);
}

INLINE uint2 words_of(const Slot seen) { return (uint2)((uint)seen.x, (uint)seen.y); }

// After some ten seconds, an error is better than a hung device.
INLINE void count_try(uint *tries) {
  if (++*tries == 1u << 25) asm volatile("trap;");
}

INLINE uint2 await(global const Slot *slot, const uint tag) {
  for (uint tries = 0;; count_try(&tries)) {
    const Slot seen = peek(slot);
    if (has_tag(seen, tag)) return words_of(seen);
  }
}

// One value of T takes this many slots.
#define SLOTS_PER_VALUE (sizeof(T) == 16 ? 2 : 1)
typedef union { T value; uint2 words[2]; } Message;

INLINE void post_value(global Slot *slots, const uint tag, const T value) {
  Message message;
  message.words[0] = (uint2)(0, 0);
  message.value = value;
  UNROLL for (int k = 0; k < SLOTS_PER_VALUE; k++) post(slots + k, tag, message.words[k]);
}

INLINE T await_value(global const Slot *slots, const uint tag) {
  Message message;
  UNROLL for (int k = 0; k < SLOTS_PER_VALUE; k++) message.words[k] = await(slots + k, tag);
  return message.value;
}

// Over a whole warp, all of whose lanes must take part.
INLINE uint warp_max(const uint x) {
  uint result;
  asm volatile("redux.sync.max.u32 %0, %1, 0xffffffff;" : "=r"(result) : "r"(x));
  return result;
}

INLINE uint warp_min(const uint x) { return ~warp_max(~x); }

// The value of the lane whose number differs by these bits.
INLINE T warp_exchange(const T value, const int bits) {
  union { T value; uint words[sizeof(T) / 4]; } own = {value};
  UNROLL for (int k = 0; k < sizeof(T) / 4; k++)
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(own.words[k]) : "r"(bits));
  return own.value;
}

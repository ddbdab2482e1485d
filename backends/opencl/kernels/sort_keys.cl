// Values are moved as their bits, of the unsigned type K. Their keys are in the order that they sort in.
typedef struct { int is_float, is_signed, descending; } Order;

#define TOP_BIT ((K)1 << (8 * sizeof(K) - 1))
#define LAST_KEY (~(K)0)
#define INFINITY_BITS ((K)(sizeof(K) == 4 ? 0x7f800000UL : 0x7ff0000000000000UL))
#define SIGN_MASK(bits) -((bits) >> (8 * sizeof(K) - 1))  // a branch on random signs would cost a CPU dearly
#define SYNC if (GROUP_SIZE > 1) LOCAL_BARRIER

// Both zeros get one key, and every NaN gets the last.
INLINE K key_of(const K bits, const Order o) {
  const K flip = o.descending ? LAST_KEY : 0, magnitude = bits & ~TOP_BIT;
  if (!o.is_float) return bits ^ (o.is_signed ? TOP_BIT : 0) ^ flip;
  const K key = TOP_BIT + ((magnitude ^ SIGN_MASK(bits)) - SIGN_MASK(bits));
  return magnitude > INFINITY_BITS ? LAST_KEY : key ^ flip;
}

// Values are moved as their bits, of the unsigned type K. Their keys are in the order that they sort in.
typedef struct { int is_float, is_signed, descending; } Order;

#define TOP_BIT ((K)1 << (8 * sizeof(K) - 1))
#define LAST_KEY (~(K)0)
#define INFINITY_BITS ((K)(sizeof(K) == 4 ? 0x7f800000UL : 0x7ff0000000000000UL))
#define SYNC if (GROUP_SIZE > 1) LOCAL_BARRIER
#if GROUP_SIZE == 1
#define INCREMENT(counter) (counter)++
#else
#define INCREMENT(counter) atomic_inc(&(counter))
#endif

// These give all bits or none. Branches on random data would cost a CPU dearly.
INLINE K if_negative_float(const K bits, const Order o) { return -(bits >> (8 * sizeof(K) - 1) & o.is_float); }
INLINE K if_nan(const K bits, const Order o) { return -(K)(o.is_float & ((bits & ~TOP_BIT) > INFINITY_BITS)); }

INLINE K sign_bit(const Order o) { return o.is_float | o.is_signed ? TOP_BIT : 0; }

// Keys in which -0.0 comes just before 0.0. Every NaN gets the last.
INLINE K exact_key_of(const K bits, const Order o) {
  return (bits ^ (if_negative_float(bits, o) | sign_bit(o))) | if_nan(bits, o);
}

INLINE K value_of(const K exact_key, const Order o) { return exact_key ^ (if_negative_float(~exact_key, o) | sign_bit(o)); }

// Both zeros get one key, and every NaN gets the last, in descending order too.
INLINE K key_of(const K bits, const Order o) {
  const K negative = if_negative_float(bits, o), rising = (bits ^ (negative | sign_bit(o))) - negative;
  return (rising ^ -(K)o.descending) | if_nan(bits, o);
}

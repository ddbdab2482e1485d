// Selection finds the key at each rank one digit at a time, from the top. The digits so far are the rank's prefix.
// A row has a table of counters: one for each value of the next digit, in a slot for each rank.
// Ranks with equal prefixes share the slot of the first of them.
typedef struct {
  int ranks, counters;      // in each row
  int shift, bits;          // where the digit lies in a key
  int is_first;             // there are no prefixes yet, and one slot takes the whole table
} Digit;

#define EACH_OF(i, count) for (int i = get_local_id(0); i < (count); i += GROUP_SIZE)

// Unlike a sort's keys these tell the zeros apart, so that the value can be had from the key.
INLINE K exact_key_of(const K bits, const Order o) {
  const K flip = !o.is_float ? (o.is_signed ? TOP_BIT : 0) : SIGN_MASK(bits) | TOP_BIT;
  return o.is_float && (bits & ~TOP_BIT) > INFINITY_BITS ? LAST_KEY : bits ^ flip;
}

INLINE K value_of(const K key, const Order o) {
  return key ^ (!o.is_float ? (o.is_signed ? TOP_BIT : 0) : key & TOP_BIT ? TOP_BIT : LAST_KEY);
}

// Selection finds the key at each rank one digit at a time, from the top. The digits so far are the rank's prefix.
// A row has a table of counters: one for each value of the next digit, in a slot for each rank.
// Ranks with equal prefixes share the slot of the first of them.
typedef struct {
  int ranks, counters;      // in each row
  int shift, bits;          // where the digit lies in a key
  int is_first;             // there are no prefixes yet, and one slot takes the whole table
} Digit;

#define EACH_OF(i, count) for (int i = get_local_id(0); i < (count); i += GROUP_SIZE)

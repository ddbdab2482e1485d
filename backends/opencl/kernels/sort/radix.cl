// One pass of a radix sort orders each row by one byte of its keys. A work-group has one chunk of a row.
typedef struct { int offset, length, chunks, chunk_length, shift, is_first, keeps_order, samples; } Pass;

#define DIGITS 256
#define DIGIT_OF(key) ((int)((key) >> s.shift) & (DIGITS - 1))
#define EACH_DIGIT(d) for (int d = get_local_id(0); d < DIGITS; d += GROUP_SIZE)
#define CHUNK ((int)get_group_id(0) % s.chunks)
#define ROW_START ((int)get_group_id(0) / s.chunks * s.length)
#define CHUNK_START (CHUNK * s.chunk_length)
#define CHUNK_STOP (CHUNK_START + LESSER(s.chunk_length, s.length - CHUNK_START))
#define TILE (GROUP_SIZE * EACH)

// Eight elements of one byte are handled as one word. A work-item takes `per_item` of the `count` packed bytes.
// Both arrays are dense, with rows of `length` elements when unpacked.
typedef struct { int source, length, count, per_item, packs, is_big; } Sizes;
typedef struct __attribute__((packed)) { ulong word; } Unaligned;

#define IN_EACH_BYTE(byte) (0x0101010101010101UL * (byte))

// Each byte becomes 1 if it is not 0.
INLINE ulong truths(const ulong word) {
  return (((word & IN_EACH_BYTE(0x7f)) + IN_EACH_BYTE(0x7f)) | word) >> 7 & IN_EACH_BYTE(1);
}

// The halves are laid over each other. One multiplication then brings all eight bits to the top byte, with no carry.
INLINE uchar packed(const ulong word, const int is_big) {
  const ulong bits = truths(word);
  return is_big ? (uint)(bits << 4 | bits >> 32) * 0x08040201u >> 24 : (uint)(bits | bits >> 28) * 0x01020408u >> 24;
}

INLINE ulong unpacked(const uchar byte, const int is_big) {
  return truths(IN_EACH_BYTE(byte) & (is_big ? 0x0102040810204080UL : 0x8040201008040201UL));
}

INLINE void pack_words(global const Unaligned *words, global uchar *result, const int count, const int is_big) {
  ptrdiff_t i = 0;
#ifdef __SSE2__  // which has an instruction for it
  typedef char Bytes __attribute__((vector_size(16)));
  typedef struct __attribute__((packed)) { uchar16 bytes; } TwoWords;
  typedef struct __attribute__((packed)) { ushort bits; } TwoBytes;
  _Pragma("unroll 4") for (; i + 2 <= count; i += 2) {
    const uchar16 bytes = ((global const TwoWords *)(words + i))->bytes;
    const char16 is_zero = (is_big ? bytes.s76543210fedcba98 : bytes) == (uchar16)0;
    ((global TwoBytes *)(result + i))->bits = ~__builtin_ia32_pmovmskb128(__builtin_astype(is_zero, Bytes));
  }
#endif
  for (; i < count; i++) result[i] = packed(words[i].word, is_big);
}

KERNEL void bits(global const uchar *source, global uchar *result, const Sizes s) {
  const int first = get_global_id(0) * s.per_item, last = first + LESSER(s.per_item, s.count - first);
  source += s.source;
  if (!s.packs) {
    INDEPENDENT for (ptrdiff_t i = first; i < last; i++) ((global ulong *)result)[i] = unpacked(source[i], s.is_big);
    return;
  }
  const int per_row = (s.length + 7) / 8, whole_words = s.length / 8;
  for (int at = first, row = first / per_row, column = first % per_row; at < last; row++, column = 0) {
    global const uchar *line = source + row * s.length;
    global const Unaligned *words = (global const Unaligned *)line + column;
    const int count = LESSER(whole_words - column, last - at);
    if (s.is_big) pack_words(words, result + at, count, true);
    else pack_words(words, result + at, count, false);
    at += count;
    if (at == last || per_row == whole_words) continue;
    ulong rest = 0;
    for (int i = s.length - 1; i >= 8 * whole_words; i--) rest = rest << 8 | line[i];
    result[at++] = packed(rest, s.is_big);
  }
}

// Pack a stack of float16 factors, one to a plane. The stack has two axes.
typedef struct { int inner_extent, outer, inner; } Stack;

KERNEL void pack(global const ushort *factor, global uint4 *packed, const Lines f, const Packing p, const Stack stack) {
  const Share share = own_share(p);
  const int start = f.offset + share.plane / stack.inner_extent * stack.outer + share.plane % stack.inner_extent * stack.inner;
  uint terms[8];
  UNROLL for (int e = 0; e < 8; e++) {
    const int k = (share.slice * 8 + e) * PIECES + share.piece;
    terms[e] = share.line < f.count && k < f.k ? factor[start + share.line * f.outer + k * f.inner] : 0;
  }
  packed[place_of(p, share)] = (uint4)(terms[0], terms[2], terms[4], terms[6]) | (uint4)(terms[1], terms[3], terms[5], terms[7]) << 16;
}

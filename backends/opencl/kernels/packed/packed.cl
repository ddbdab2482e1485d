// A packed factor. Its lines (rows of A, columns of B) form panels as wide as a tile. A panel has planes, which are
// multiplied separately, and a plane has slices with 128 bytes of each line. So a work-group reads one stretch of
// memory, and copies it to local memory as it is. A line's eight pieces are permuted so that reads hit all banks.
#define PIECES 8
#define PIECE_AT(line, piece) ((line) * PIECES + ((piece) ^ (line) % 8))
#define GROUP ((uint)get_group_id(0) + (uint)get_global_offset(0) / GROUP_SIZE)

typedef struct { int panel_lines, panels, planes, slices; } Packing;

// A factor before packing: `outer` steps from line to line, and `inner` along the summed axis.
typedef struct { int offset, outer, inner, count, k; } Lines;

// A work-item packs one piece. The terms of a slice are dealt out to the pieces in turn, so that neighbours read
// neighbours. Any order will do that is the same for both factors.
typedef struct { int plane, line, slice, piece; } Share;

INLINE Share own_share(const Packing p) {
  const uint id = get_local_id(0), lines = GROUP_SIZE / PIECES, bands = p.panels * p.panel_lines / lines;
  const uint band = GROUP / p.slices;
  const Share share = {band / bands, band % bands * lines + id / PIECES, GROUP % p.slices, id % PIECES};
  return share;
}

INLINE long place_of(const Packing p, const Share s) {
  const long slice = ((long)(s.line / p.panel_lines) * p.planes + s.plane) * p.slices + s.slice;
  return slice * p.panel_lines * PIECES + PIECE_AT(s.line % p.panel_lines, s.piece);
}

"""Selection by radix: each pass counts one digit of the values that can still be at a rank. The host reads nothing."""

from collections.abc import Callable, Iterable

from clarray.backends.opencl.kernels.elementwise.maps import dense_copy, fill
from clarray.backends.opencl.kernels.sort.sorting import build_with_keys, ordering_of
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import INT32, INT64, DType

_COUNTERS = 4096
TABLE_BYTES = _COUNTERS * INT32.itemsize  # for each row, if there is room
_CHUNKS_PER_UNIT = 4
_LEAST_CHUNK = 1 << 13
_KEPT_SHARE = 8  # a chunk keeps its candidates once they are at most one in so many
_FIRST_PASS_TO_KEEP = 2


def select(device: Device, rows: Strided, ranks: Strided) -> Strided:
    """The values at `ranks` (m, r) of sorted `rows` (m, n)."""
    rows = _in_lines(device, rows)
    chunks, chunk_length = _chunks(device, rows)
    kept = device.empty((rows.shape[0] * chunks, ceil_div(chunk_length, _KEPT_SHARE)), rows.dtype)
    return _narrow(device, lambda: [rows], rows.dtype, ranks, (kept, device.empty(kept.shape[:1], INT32)))


def select_in_pieces(device: Device, pieces: Callable[[], Iterable[Strided]], dtype: DType, ranks: Strided) -> Strided:
    """The same for rows that each pass gets a few columns at a time."""
    return _narrow(device, lambda: (_in_lines(device, piece) for piece in pieces()), dtype, ranks, None)


def _in_lines(device: Device, rows: Strided) -> Strided:
    return rows if rows.strides[1] == 1 else dense_copy(device, rows)


def _chunks(device: Device, rows: Strided) -> tuple[int, int]:
    count, length = rows.shape
    chunk_length = max(ceil_div(length, ceil_div(_CHUNKS_PER_UNIT * device.traits.compute_units, count)), _LEAST_CHUNK)
    return ceil_div(length, chunk_length), min(chunk_length, length)


def _narrow(
    device: Device,
    pieces: Callable[[], Iterable[Strided]],
    dtype: DType,
    ranks: Strided,
    keeping: tuple[Strided, Strided] | None,
) -> Strided:
    rows, count = ranks.shape
    slot_bits = (count - 1).bit_length()
    affordable = min(_COUNTERS, device.memory.limits.scratch // (rows * INT32.itemsize))
    table_bits = max(affordable.bit_length() - 1, slot_bits + 1)
    each = 1 if device.traits.is_cpu else 4
    counter = build_with_keys(device, "ranks_count", dtype.itemsize, COUNTERS=_COUNTERS, EACH=each)
    narrower, ordering = build_with_keys(device, "ranks_narrow", dtype.itemsize), ordering_of(dtype)
    # Each pass reads one table, set of prefixes and set of ranks, and writes the other.
    shapes = (((rows, 1 << table_bits), INT32), (ranks.shape, dtype), (ranks.shape, INT64))
    old, new = ([device.empty(*each) for each in shapes] for _ in range(2))
    fill(device, old[0], 0)
    shift, number = 8 * dtype.itemsize, 0
    while shift:
        tables, prefixes, _ = old
        bits = min(shift, table_bits - slot_bits * (number > 0))
        shift -= bits
        digit = integers(count, 1 << table_bits, shift, bits, number == 0)
        for piece in pieces():
            kept, kept_counts = keeping or (piece, piece)
            room = kept.shape[1] if keeping and number >= _FIRST_PASS_TO_KEEP else 0
            chunks, chunk_length = _chunks(device, piece)
            has_kept = room > 0 and number > _FIRST_PASS_TO_KEEP
            sizes = integers(piece.offset, piece.strides[0], piece.shape[1], chunks, chunk_length, room, has_kept)
            blocks = [each.block for each in (piece, prefixes, tables, kept, kept_counts)]
            device.launch(counter, "select: count digits", rows * chunks, blocks, sizes, digit, ordering)
            del piece, kept, kept_counts, blocks
        blocks = [each.block for each in (tables, prefixes, ranks, *new)]
        where = integers(ranks.offset, *ranks.strides)
        device.launch(narrower, "select: narrow", rows * count, blocks, where, digit, ordering)
        old, new, ranks, number = new, old, new[2], number + 1
    return old[1]

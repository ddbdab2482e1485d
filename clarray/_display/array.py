"""An array's state, and its values where those cost little."""

from collections import Counter
from math import prod
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.values.handle import Component, Handle
from clarray._display.markup import Content, counted, dim, flops, frame, picture, row, tag
from clarray.backends import runtime
from clarray.backends.host.interpreter import HostStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.node import DATA, Node, topological
from clarray.ops.ir.primitives import CustomCall, View
from clarray.ops.ir.sizes import format_bytes

# The most that showing an array computes: a fraction of a second on a CPU, and few kernels to compile.
_CHEAP_ELEMENTS = 1 << 26
_CHEAP_FLOPS = 1 << 30
_CHEAP_OPERATIONS = 64
_ROUTINE_PASSES = 32  # what a sort or a transform costs, in passes over its data

_PATIENCE = 2.0  # seconds, for kernels that were started earlier
_EDGE = 4  # rows and columns shown at each end
_MOST_TILES_DRAWN = 1024
_PLACES = {
    "device": ("green", "on the device"),
    "host": ("blue", "in host memory"),
    "disk": ("orange", "spilled to disk"),
    "file": ("purple", "in its file"),
}


def _pending(node: Node) -> list[Node]:
    return [each for each in topological([node]) if each.inputs]


def _elements_touched(node: Node) -> int:
    if isinstance(node.op, View):
        return tiling.volume(node.op.index_map.footprint(tiling.whole(node.shape)))
    passes = _ROUTINE_PASSES if isinstance(node.op, CustomCall) else 1
    return passes * max(each.size for each in (node, *node.inputs))


def _is_cheap(node: Node) -> bool:
    if node.op is DATA:
        return True
    pending = _pending(node)
    return (
        len(pending) <= _CHEAP_OPERATIONS
        and max(sum(map(_elements_touched, pending)), node.size) <= _CHEAP_ELEMENTS
        and sum(each.op.flops(each) for each in pending) <= _CHEAP_FLOPS
    )


def _is_on_device(node: Node) -> bool:
    return node.op is DATA and not isinstance(node.value, HostStorage)


def _is_busy(node: Node) -> bool:
    """Whether reading the node would wait long for earlier work."""
    stored = next((each for each in topological([node]) if _is_on_device(each)), None)
    if stored is None:
        return False
    from clarray.backends.opencl.whereabouts import becomes_idle

    return not becomes_idle(stored.value, _PATIENCE)


def _settle(array: Array) -> str:
    """Compute the array if that is cheap, and say "computed", "computing" or "pending".

    A single number is computed at any cost, since its value is all that there is to show.
    """
    array._narrow()
    node = array._holder._value
    if not array.shape:
        runtime.fetch(array._read())
        return "computed"
    if not array.size:
        return "computed"
    if node.op is DATA:
        return "computing" if _is_busy(node) else "computed"
    if not _is_cheap(node) or _is_busy(node):
        return "pending"
    runtime.evaluate([node])
    return "computed"


def text(array: Array) -> str:
    """What `repr` gives, unless that could take long or move tiles."""
    if not array.shape:
        return repr(array)
    state, node = _settle(array), array._holder._value
    is_tiled = _is_on_device(node) and not node.value.is_whole
    # `repr` computes all of a real or imaginary part.
    if state == "computed" and not is_tiled and _is_cheap(array._root._value):
        return repr(array)
    return f"Array(<{state}>, shape={array.shape}, dtype={array.dtype})"


def html(array: Array) -> str:
    state, holder = _settle(array), array._holder
    node = holder._value
    heading = row(
        tag("b", "Array"),
        tag("span", f"{array.dtype}[{', '.join(map(str, array.shape))}]", css="code"),
        tag("span", format_bytes(array.size * array.dtype.itemsize)),
        tag("span", state, css=f"chip {'green' if state == 'computed' else 'orange'}"),
        dim(f"a view of {node.dtype}[{', '.join(map(str, node.shape))}]") if array.size < node.size else "",
        dim(node.value.backend.name) if node.op is DATA else "",
    )
    if state == "pending":
        return frame(heading, _work(node))
    return frame(
        heading,
        _preview(array, holder) if state == "computed" and array.size else "",
        _tiles(node) if _is_on_device(node) else "",
    )


def _work(node: Node) -> Content:
    pending = _pending(node)
    work = sum(each.op.flops(each) for each in pending)
    amount = counted(max(len(pending), 1), "operation") + (f" and {flops(work)}" if work else "")
    return row(dim(f"{amount} to go. clarray.evaluate computes it, and clarray.explain shows how."))


def _ends(extent: int) -> list[int | None]:
    """The indices to show, with None for those left out."""
    return [*range(extent)] if extent <= 2 * _EDGE + 2 else [*range(_EDGE), None, *range(extent - _EDGE, extent)]


def _preview(array: Array, holder: Handle) -> Content:
    """The corners of the first matrix. Single elements are read with no kernel, wherever their tiles are."""
    offset, shape, strides = array._where()
    (height, width), (down, across) = (1, 1, *shape)[-2:], (0, 0, *strides)[-2:]

    owner, part = array._root, None
    if isinstance(owner, Component) and owner.source is holder and isinstance(owner.part, str):
        part, owner = owner.part, holder

    def element(i: int, j: int) -> Any:
        value = runtime.fetch(owner._view(Layout(offset + i * down + j * across, (), ()))._read())
        return getattr(value, part) if part else value

    rows, columns = _ends(height), _ends(width)
    places = [(i, j) for i in rows for j in columns if i is not None and j is not None]
    values = np.array([element(i, j) for i, j in places])
    if not shape:
        return row(tag("span", str(values[0]), css="code"))
    digits = min(np.get_printoptions()["precision"], 3 if array.dtype.kind == "c" else 5)
    texts: dict[tuple[int | None, int | None], str] = {
        place: f"{value:.{digits}g}" if array.dtype.kind in "fc" else str(value)
        for place, value in zip(places, values, strict=True)
    }

    def index(position: int | None) -> Content:
        return tag("th", "…" if position is None else str(position))

    corner = tag("th", f"[{'0, ' * (len(shape) - 2)}:, :]" if len(shape) > 2 else "") if len(shape) > 1 else ""
    body = (tag("tr", index(i) if corner else "", (tag("td", texts.get((i, j), "…")) for j in columns)) for i in rows)
    table = tag("table", tag("thead", tag("tr", corner, map(index, columns))), tag("tbody", body), css="code")
    return tag("div", table, css="scroll")


def _tiles(node: Node) -> Content:
    from clarray.backends.opencl.whereabouts import tiles_of

    shape, grid, places = tiles_of(node.value)
    totals: Counter[str] = Counter()
    for place, size in places:
        totals[place] += size
    legend = [
        tag("span", f"{format_bytes(totals[place])} {words}", css=f"key {colour}")
        for place, (colour, words) in _PLACES.items()
        if totals[place]
    ]
    if len(places) <= 1:
        return row(legend)
    drawing = _tile_map(grid, [place for place, _ in places]) if len(places) <= _MOST_TILES_DRAWN else ""
    return [drawing, row(legend, dim(f"{counted(len(places), 'tile')} of shape {shape}"))]


def _tile_map(grid: Shape, places: list[str]) -> Content:
    """A matrix's tiles as they lie. Those of other arrays, and of long matrices, run on in rows."""
    is_compact = len(grid) == 2 and grid[0] <= 32 and grid[1] <= 64
    columns = grid[1] if is_compact else min(prod(grid), 64)
    rows = -(-len(places) // columns)
    pitch = max(min(128 // rows, 16, 768 // columns), 6)
    squares = (
        tag(
            "rect",
            css=f"solid {_PLACES[place][0]}",
            x=k % columns * pitch,
            y=k // columns * pitch,
            width=pitch - 1,
            height=pitch - 1,
            rx=1,
        )
        for k, place in enumerate(places)
    )
    return picture(columns * pitch, rows * pitch, "Where each tile is", squares)

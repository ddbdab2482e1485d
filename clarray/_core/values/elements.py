"""Reading single elements from Python. Each read of the device is a wait, so one brings the neighbours too."""

from functools import lru_cache
from operator import mod, sub

from clarray.backends import runtime
from clarray.backends.host import tracing
from clarray.ops.ir import graph, tiling
from clarray.ops.ir.dtypes import HostArray, Shape
from clarray.ops.ir.indexmap import unit_steps
from clarray.ops.ir.node import DATA, FROM_FILE, Node
from clarray.ops.ir.primitives import View
from clarray.ops.ir.structure import facts_of

_PAGE_BYTES = 4096


def only_element(node: Node) -> HostArray:
    """The value of a node of size 1, with no dimensions."""
    op, inputs = node.op, node.inputs
    if type(op) is View and inputs and _may_remember(inputs[0]):
        return _from_page(inputs[0], op.start)
    del inputs  # or the plan would take them for values that the user holds
    return runtime.fetch(node).reshape(())


def _may_remember(source: Node) -> bool:
    """A file and a buffer that pyopencl has may change, and a trace must see each read."""
    is_settled = source.op is DATA and source.born != FROM_FILE and "lent" not in (source.facts or ())
    return is_settled and tracing.tracer.get() is None


def _from_page(source: Node, index: tuple[int, ...]) -> HostArray:
    """The fact "page" holds the part that was read last: its corner and its values."""
    extents = _page_shape(source.shape, source.dtype.itemsize)
    within = tuple(map(mod, index, extents))
    corner, page = tuple(map(sub, index, within)), facts_of(source).get("page")
    if page is None or page[0] != corner:
        shape = tuple(map(min, extents, map(sub, source.shape, corner)))
        part = graph.read_slice(source, (source.shape, shape, corner, unit_steps(len(shape)).steps))
        page = facts_of(source)["page"] = corner, runtime.fetch(part)
    element: HostArray = page[1][(*within, ...)]
    return element


@lru_cache(maxsize=64)
def _page_shape(shape: Shape, itemsize: int) -> Shape:
    return tiling.slab_shape(shape, _PAGE_BYTES // itemsize)

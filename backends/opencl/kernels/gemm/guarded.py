"""Choosing between the cheaper order of a product and the written one."""

from typing import Any

from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.graphs import as_node, computed
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import graph
from clarray.ops.ir.node import Node, topological
from clarray.ops.ir.tiling import whole
from clarray.ops.linalg.guarded import WORTH_GUARDING, Guarded


@implements(Guarded)
def run_guarded(device: Device, op: Guarded, cheap: Operand, is_plain: Operand, *given: Any) -> list[TiledStorage]:
    if not (is_plain.storage.fetch(whole(is_plain.storage.shape)).all() or device.is_rehearsal):
        arrays = len(given) - op.numbers
        sources = [*map(as_node, given[:arrays]), *map(graph.scalar, given[arrays:], op.scalar_types)]
        written = op.as_written(sources)
        if not (_is_dear(written) and _is_proved(device, op, as_node(cheap), sources)):
            return [computed(device, written)]
    return [cheap.storage.sharing_tiles() if cheap == Operand.of(cheap.storage) else blocked.dense(device, cheap)]


def _is_dear(written: Node) -> bool:
    return sum(node.op.flops(node) for node in topological([written])) >= 2 * WORTH_GUARDING


def _is_proved(device: Device, op: Guarded, cheap: Node, sources: list[Node]) -> bool:
    """Zeros are far more common than NaN, and much cheaper to account for."""
    return bool(
        computed(device, op.is_finite_and_sound(cheap, sources)).fetch(())
        or computed(device, op.is_sound(sources)).fetch(())
    )

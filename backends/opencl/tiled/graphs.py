"""For custom calls that learn only as they run which graph they stand for."""

from typing import Any

from clarray.backends.host.planning import schedule_of
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import graph
from clarray.ops.ir.node import DATA, Node
from clarray.ops.tracing.trace import trace


def as_node(operand: Operand) -> Node:
    stored = Node(DATA, (), operand.storage.shape, operand.dtype, operand.storage.sharing_tiles())
    return graph.view(stored, operand.index_map, operand.shape)


def computed(device: Device, node: Node) -> TiledStorage:
    """With no algebra. It is part of the custom call's step, so `jit` does not record it."""
    nodes, structure = trace([node])
    schedule = schedule_of(structure, may_rewrite=False)
    inputs = [nodes[value.slot].value for value in schedule.inputs]
    scalars = {index: nodes[index].value for index in schedule.scalars}
    values: list[Any] = [None] * len(nodes)
    device.backend.replay(schedule, inputs, scalars, {index: index for index in schedule.resolved}, values)
    storage: TiledStorage = values[structure.outputs[0]]
    return storage

"""Graphs run node by node in NumPy: the meaning of each primitive, and the way out with no device."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from clarray.backends import profiling
from clarray.backends.base import Backend, Storage
from clarray.backends.host import retention
from clarray.backends.support.file_arrays import FileArray, Source
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.node import DATA, SCALAR, Node, topological
from clarray.ops.ir.primitives import Assign, CustomCall, Dot, Iota, Matmul, Reduce, Reshape, Roll, View
from clarray.ops.ir.tiling import Box
from clarray.ops.linalg.guarded import Guarded
from clarray.ops.tracing.trace import Structure


class HostStorage(Storage):
    __slots__ = ("array", "backend", "dtype", "shape")

    def __init__(self, backend: Backend, array: Source, dtype: DType) -> None:
        self.backend, self.array, self.shape, self.dtype = backend, array, array.shape, dtype

    @property
    def reads_file(self) -> bool:
        return isinstance(self.array, FileArray)

    def alias(self) -> Storage:
        return self


def through(array: HostArray, index_map: IndexMap, shape: Shape) -> HostArray:
    """A NumPy view of `array` by an index map."""
    corner = array[tiling.slices(tuple(map(range, index_map.start, array.shape)))]
    return as_strided(corner, shape, index_map.strided(array.strides)[1])


def convert(array: HostArray, dtype: DType) -> HostArray:
    return (array.real if dtype.kind not in "cb" else array).astype(dtype, copy=False)


def _value_of(node: Node, inputs: list[HostArray]) -> Any:
    match node.op:
        case Map(function=function, operands=operands):
            return function(*map(convert, inputs, operands))
        case Iota():
            return np.arange(node.size)
        case View(index_map):
            return through(inputs[0], index_map, node.shape)
        case Roll() as op:
            return np.roll(inputs[0], op.start, op.axes)
        case Reshape():
            return inputs[0].reshape(node.shape)
        case Assign(index_map):
            result = inputs[0].copy()
            through(result, index_map, inputs[1].shape)[...] = inputs[1]
            return result
        case Reduce(combine, axes):
            ufunc: Any = combine.function
            return np.reshape(ufunc.reduce(inputs[0], axis=axes, dtype=node.dtype), node.shape)
        case Matmul() | Dot():
            return inputs[0] @ inputs[1]
        case Guarded() as op if not inputs[1]:
            sources = [Node(DATA, (), x.shape, x.dtype, HostStorage(INTERPRETER, x, x.dtype)) for x in inputs[2:]]
            return inputs[0] if _computed(op.is_sound(sources)) else _computed(op.as_written(sources))
        case CustomCall():
            return node.op.on_host(*inputs)[0]
    raise NotImplementedError(f"the interpreter has no rule for {node.op.name}")


def _computed(node: Node) -> HostArray:
    return interpret(topological([node]), {node})[node]


def _on_host(storage: Storage) -> Source:
    if isinstance(storage, HostStorage):
        return storage.array
    return storage.backend.fetch(storage, tiling.whole(storage.shape))


def interpret(order: list[Node], wanted: set[Node]) -> dict[Node, HostArray]:
    """The values of the `wanted` nodes of a graph that is given in order."""
    readers = Counter(source for node in order for source in node.inputs)
    values: dict[Node, Source] = {}
    with np.errstate(all="ignore"):  # kernels raise no floating-point warnings either
        for node in order:
            if node.op is DATA:
                value: Any = _on_host(node.value)
            elif node.op is SCALAR:
                value = node.value
            elif isinstance(node.op, View) and isinstance(whole := values[node.inputs[0]], FileArray):
                value = whole.through(node.op.index_map, node.shape)
            else:
                value = _value_of(node, [np.asarray(values[source], source.dtype) for source in node.inputs])
            values[node] = value if isinstance(value, FileArray) else np.asarray(value, node.dtype)
            readers.subtract(node.inputs)
            for source in set(node.inputs) - wanted:
                if not readers[source]:
                    del values[source]
    return {node: np.asarray(values[node], node.dtype) for node in wanted}


def compute_on_host(backend: Backend, nodes: list[Node], structure: Structure) -> None:
    """Interpret a traced graph, and store the outputs and what the user holds on `backend`."""
    held = {node for node, is_held in zip(nodes, structure.held, strict=True) if is_held and node.inputs}
    wanted = {node for node in held if not isinstance(node.op, View)} | {nodes[i] for i in structure.outputs}
    profiling.count("flops", sum(node.op.flops(node) for node in nodes))
    for node, value in interpret(nodes, wanted).items():
        node.resolve(backend.store(value, node.dtype, borrow=isinstance(backend, Interpreter)))
    nodes.clear()


def call_on_host(backend: Backend, op: CustomCall, inputs: Sequence[Node]) -> tuple[Storage, ...]:
    values = interpret(topological(inputs), set(inputs))
    with np.errstate(all="ignore"):
        results = op.on_host(*(values[node] for node in inputs))
    return tuple(backend.store(result, result.dtype) for result in results)


class Interpreter(Backend):
    name = "NumPy interpreter"

    def store(self, array: HostArray, dtype: DType, borrow: bool = False) -> Storage:
        retention.growth.bytes += array.size * dtype.itemsize
        retention.growth.is_crowded = True  # nothing counts the values on the host
        return HostStorage(self, array if borrow else np.array(array, dtype, order="C"), dtype)

    def fetch(self, storage: Storage, box: Box) -> HostArray:
        return np.array(_on_host(storage)[tiling.slices(box)], storage.dtype, order="C")

    def compute(self, nodes: list[Node], structure: Structure) -> None:
        compute_on_host(self, nodes, structure)

    def call(self, op: CustomCall, inputs: Sequence[Node]) -> tuple[Storage, ...]:
        return call_on_host(self, op, inputs)

    def synchronize(self) -> None:
        """NumPy has finished by the time it returns."""

    def bytes_in_use(self) -> int:
        return 0

    def pending_bytes_limit(self) -> int:
        return 1 << 29


INTERPRETER = Interpreter()

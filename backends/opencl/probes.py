"""A few real kernels with known answers, which between them use what all our kernels rely on.

Each costs a new user one compile, so they are few. Change EDITION with them, and drivers are tried again.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from clarray.backends.base import Backend
from clarray.backends.host import interpreter
from clarray.backends.host.interpreter import INTERPRETER
from clarray.ops.ir import elementwise, graph, tiling
from clarray.ops.ir.dtypes import COMPLEX64, FLOAT32, FLOAT64, INT64, DType, HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import DATA, Node, topological
from clarray.ops.library import fft
from clarray.ops.tracing.trace import trace

EDITION = 2

_ULPS = 64

Case = tuple[Node, float]  # a value, and the size below which its errors count as absolute


class Probe(NamedTuple):
    name: str
    cases: Callable[[], Iterator[Case]]
    needs_double: bool = False


def _data(array: HostArray) -> Node:
    return Node(DATA, (), array.shape, array.dtype, INTERPRETER.store(array, array.dtype))


def _normal(dtype: DType, *shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def _functions(dtype: DType) -> Iterator[Case]:
    """Builtins on the widest vectors, special values in some lanes, and arguments that C pads."""
    values = _normal(dtype, 3, 101)
    values[0, :36:9] = 0, np.inf, -np.inf, np.nan
    x = _data(values)
    size = graph.call("absolute", x)
    terms = [graph.call("exp", x), graph.call("tanh", x), graph.call("log", size), graph.call("power", size, x)]
    terms += [graph.cast(graph.positions(x.shape, 1), dtype), graph.scalar(0.5, dtype)]
    terms += [graph.call("divide", graph.call("sqrt", size), graph.scalar(3, dtype))]
    total = reduce(lambda a, b: graph.call("add", a, b), terms)
    # A compiler that is set to fast math takes every number to be equal to itself.
    yield graph.apply(elementwise.where(dtype), graph.call("equal", total, total), total, graph.scalar(-7, dtype)), 1


def _integer_reductions() -> Iterator[Case]:
    """The check of every index array, at lengths around a vector's."""
    for length in (2, 3, 5, 7, 9, 100):
        index = _data(np.arange(length, dtype=INT64) << 33)
        yield graph.reduce("maximum", graph.call("maximum", index, graph.call("invert", index)), (0,)), 0


def _long_loop() -> Iterator[Case]:
    """Mesa's older drivers end a loop after 65,535 turns."""
    source = "INLINE uint tripled(uint times) { uint x = 1; while (times--) x *= 3; return x; }\n"
    times = _data(np.array([70_001], np.uint32))
    power = Map("loop", lambda n: 3**n, (times.dtype,), times.dtype, "tripled({0})", source=source)
    yield graph.apply(power, times), 0


def _product() -> Iterator[Case]:
    """Private and local arrays, and barriers."""
    yield graph.matmul(_data(_normal(FLOAT32, 37, 45)), _data(_normal(FLOAT32, 45, 35))), 8


def _transform() -> Iterator[Case]:
    """Functions nested many deep."""
    yield fft.transform(fft.Fft(1, 64, 64), _data(_normal(FLOAT32, 3, 128).view(COMPLEX64))), 8


PROBES = (
    Probe("float32 functions", lambda: _functions(FLOAT32)),
    Probe("integer reductions", _integer_reductions),
    Probe("a long loop", _long_loop),
    Probe("a matrix product", _product),
    Probe("a Fourier transform", _transform),
    Probe("float64 functions", lambda: _functions(FLOAT64), needs_double=True),
)


def is_right(backend: Backend, probe: Probe) -> bool:
    for node, scale in probe.cases():
        expected = interpreter.interpret(topological([node]), {node})[node]
        backend.compute(*trace([node]))
        got = backend.fetch(node.value, tiling.whole(node.shape))
        if node.dtype.kind in "iu":
            is_close = np.array_equal(got, expected)
        else:
            tolerance = _ULPS * float(np.finfo(node.dtype).eps)
            is_close = np.allclose(got, expected, tolerance, tolerance * scale, equal_nan=True)
        if not is_close:
            return False
    return True

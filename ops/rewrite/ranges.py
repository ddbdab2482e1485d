"""Products of many factors, in a form that a device may group as it likes.

Some factors alone may overflow or underflow where NumPy's running product never does: those after a zero, or every
second one. So partial products keep a power of two apart, as the kernel library's `product.cl` explains.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import COMPLEX64, DType
from clarray.ops.ir.elementwise import DIVISION, Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Reduce
from clarray.ops.library.scan import is_inexact_product
from clarray.ops.tracing.draft import Draft, rule

# The host multiplies in order, so there nothing is scaled.
_ON_HOST: dict[str, tuple[Callable[..., Any], int]] = {
    "pair_product": (np.multiply, 2),
    "pair_value": (np.real, 1),
    "real_product": (np.multiply, 2),
    "product_digits": (np.multiply, 2),
    "squared_size": (lambda z: z * z.conj(), 1),
    "with_size": (lambda digits, _: digits, 2),
}


@cache
def _helper(name: str, operand: DType, result: DType) -> Map:
    function, count = _ON_HOST[name]
    code = f"{name}_{{t}}({', '.join(f'{{{k}}}' for k in range(count))})"
    return Map(name.replace("_", " "), function, (operand,) * count, result, code, DIVISION, "product")


@rule("", Reduce)
def product_in_range(node: Node, draft: Draft) -> Node | None:
    assert isinstance(node.op, Reduce)
    (factors,), axes = node.inputs, node.op.axes
    if not is_inexact_product(node.op.combine):
        return None
    pair = np.promote_types(node.dtype, COMPLEX64)

    def reduced(name: str, terms: Node) -> Node:
        return Node(Reduce(_helper(name, pair, pair), axes), (terms,), node.shape, pair)

    if node.dtype.kind == "f":
        return graph.apply(_helper("pair_value", pair, node.dtype), reduced("real_product", graph.cast(factors, pair)))
    size = reduced("pair_product", graph.apply(_helper("squared_size", pair, pair), factors))
    return graph.apply(_helper("with_size", pair, pair), reduced("product_digits", factors), size)

"""Compiling and running a loop over elements. Wherever NumPy might warn, a check fails and leaves it to NumPy."""

from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from clarray._core import control
from clarray._core.array import Array
from clarray._loops.arguments import Arguments
from clarray._loops.exact import Estimate, Left, Loop
from clarray._loops.variants import cpu_beside, is_gpu
from clarray.accel.elements.syntax import ElementLoop
from clarray.accel.regions.values import NUMBERS, Unsuitable
from clarray.backends import profiling
from clarray.backends.base import Backend
from clarray.backends.runtime import selection
from clarray.ops.ir.dtypes import FLOAT16, DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops.errors import UnsupportedError
from clarray.ops.loops.exact import ExactTranslator
from clarray.ops.loops.frontend.values import Value
from clarray.ops.loops.operands import Operand, known, limits
from clarray.ops.loops.program import Program
from clarray.ops.loops.translate import translate

_NAME = "loop"
_NOT_FINITE = "it computes an infinity or a NaN, of which NumPy may warn"
_WARNING_ON_INTEGERS = ("absolute", "add", "floor_divide", "multiply", "negative", "remainder", "subtract")
# NumPy's other complex operations can overflow on the way to a finite result.
_ON_COMPLEX = ("absolute", "add", "conjugate", "equal", "exp", "multiply", "negative", "not_equal", "subtract")


class _CheckingTranslator(ExactTranslator):
    """Each result is checked at once, since the loop may overwrite an infinity, or divide by it."""

    def applied(self, op: Map, *values: Value) -> Operand:
        result = super().applied(op, *values)
        if result.dtype.kind in "fc":
            self.insist(self.exactly("isfinite", result), _NOT_FINITE)
        return result

    def cast(self, value: Operand, dtype: DType) -> Operand:
        result = super().cast(value, dtype)
        if value.dtype.kind == dtype.kind == "f" and dtype.itemsize < value.dtype.itemsize:
            was_finite, is_finite = self.exactly("isfinite", value), self.exactly("isfinite", result)
            self.insist(self.either(is_finite, self.negated(was_finite)), _NOT_FINITE)
        return result

    def ufunc(self, name: str, *values: Value) -> Operand:
        result, numbers = super().ufunc(name, *values), list(map(self.number, values))
        is_complex = any(each.dtype.kind == "c" for each in numbers)
        is_square = name == "power" and known(numbers[1]) == 2
        if result.dtype == FLOAT16 or (is_complex and name not in _ON_COMPLEX and not is_square):
            self.decline(f"`{name}` of float16 or complex numbers")
        if result.dtype.kind in "iu" and name in _WARNING_ON_INTEGERS:
            # Python's integers do not wrap, and refuse to divide by zero.
            exact = self.operator(name, *(self.as_pythons(self.converted(each, result.dtype)) for each in values))
            self.insist_fits(self.number(exact), *limits(result.dtype))
        elif name == "remainder":  # NumPy computes the quotient too
            super().ufunc("divide", *values)
        return result


class _CheckingLoop(Loop):
    def _program(self, arguments: Arguments, backend: Backend, may_guard: bool) -> Program:
        types, numbers, is_cpu = arguments.types(), arguments.numbers, not is_gpu(backend)
        with profiling.around_compiling.get()():
            return translate(self.region, types, numbers, self._outside, is_cpu, may_guard, _CheckingTranslator)


@lru_cache(maxsize=256)
def _compiled(loop: ElementLoop) -> Loop:
    """All that it reads is among its inputs, so its function has no globals."""
    function = FunctionType(compile("", "<loop>", "exec").replace(co_name=_NAME), {})
    return _CheckingLoop(function, loop.with_keys_as_names(), tuple(loop.inputs), tuple(loop.assigned))


def _reason_to_leave(estimate: Estimate) -> str | None:
    is_stuck = estimate.device == "gpu" and not estimate.is_parallel and not cpu_beside(selection.current_backend())
    return "its turns must run in order, and there is only a GPU" if is_stuck else None


def run(loop: ElementLoop, inputs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Gives the numbers that it has assigned, and changed copies of the arrays that it writes to."""
    copies = {key: inputs[key].copy() for key in loop.written}
    try:
        with np.errstate(all="ignore"):
            outcome = _compiled(loop).run(inputs | copies, _reason_to_leave)
    except UnsupportedError as error:
        outcome = Left(f"the compiler {str(error).splitlines()[0]}")
    if isinstance(outcome, Left):
        reason = outcome.reason.partition(f", in {_NAME},")[0]  # the rest names a function that the user never wrote
        raise Unsuitable(f"the loop on line {loop.node.lineno}: {reason}")
    found = outcome.variables
    variables = {name: control.asnumpy(each)[()] if isinstance(each, Array) else each for name, each in found.items()}
    if not NUMBERS.issuperset(map(type, variables.values())):
        raise Unsuitable(f"the loop on line {loop.node.lineno} leaves more than numbers in its variables")
    return variables, copies

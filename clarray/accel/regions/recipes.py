"""What follows from the types and shapes in a call of NumPy's. A loop works that out only in its first iteration."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from clarray.accel import costs
from clarray.accel.regions import functions, models
from clarray.accel.regions.functions import Function
from clarray.accel.regions.memory import is_dense, memory_order
from clarray.accel.regions.values import ATOMS, Deferred, array_of, arrays_in, refusal_of

_MOST_KEPT = 4096
_REUSED_BYTES = 256 << 10  # from this size on NumPy may write an operator's result into a temporary operand
_INEXACT = frozenset((float, complex, np.float32, np.float64, np.complex64, np.complex128))


class Recipe:
    """Operands are the arrays among the arguments, and are known here by their numbers."""

    def __init__(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        name, operands = function.name, arrays_in((*args, *kwargs.values()))
        self.prediction = prediction = models.predict(function, args, kwargs)
        model, results = prediction.result, arrays_in(prediction.result)
        self.largest_operand = max((each.size for each in operands), default=0)
        self.largest_result = max((math.prod(prediction.shape_of(each)) for each in results), default=0)

        is_stable = kwargs.get("kind") in ("stable", "mergesort") or kwargs.get("stable")
        differs = name in functions.ON_HOST and not (name == "argsort" and is_stable) and kwargs.get("compute_uv", 1)
        # `nonzero` interleaves its results, and `imag` of a real array is read-only.
        self.stays_in_numpy = bool(differs) or not all(is_dense(each) and each.flags.writeable for each in results)

        is_operator = function.ufunc and not function.path
        may_reuse = is_operator and len(operands) == 2 and operands[0].shape == operands[1].shape
        # Those that would give the result another order, if NumPy reused their memory.
        self.in_other_order = [
            number
            for number, each in enumerate(operands if may_reuse else ())
            if each.nbytes >= _REUSED_BYTES and memory_order(each) != memory_order(model)
        ]

        self.gives_integers = hasattr(model, "dtype") and model.dtype.kind in "iu"
        gives_floats = isinstance(model, np.ndarray | np.inexact) and model.size > 0 and model.dtype.kind in "fc"
        self.may_warn = name not in functions.SILENT and not (gives_floats and _only_moves(name, operands, model))
        # The operands whose infinities and NaNs reach the result, and those for which a kernel can make them.
        self.propagated = _propagated(name, args, kwargs, operands) if gives_floats else []
        is_elementwise = function.ufunc or (name == "where" and len(args) == 3) or name == "clip"
        self.absorbed = [
            number
            for number, each in enumerate(operands if gives_floats and is_elementwise else ())
            if number not in self.propagated and np.can_cast(each.dtype, model.dtype)
        ]

        is_cheap_power = name == "power" and type(args[1]) in (int, float) and args[1] in (2, 0.5, -1)
        self._counted_as = "square" if is_cheap_power else name
        self._loops = args[0] if name == "einsum" and type(args[0]) is str and not kwargs.get("optimize") else None
        self._work: tuple[list[int] | None, costs.Work] = None, {}

    def work(self, operands: list[Any], results: list[Any]) -> costs.Work:
        """The size of a result may depend on values."""
        if (sizes := [each.size for each in results]) != self._work[0]:
            if self._loops is None:
                self._work = sizes, costs.work_of(self._counted_as, operands, results)
            else:
                self._work = sizes, costs.work_of_loops(self._loops, operands)
        return self._work[1]


def _only_moves(name: str, operands: list[Any], model: Any) -> bool:
    """Whether it can warn only of a cast, and makes none that narrows."""
    if name in functions.CASTS and all(each.dtype == model.dtype for each in operands):
        return True
    return name in (*functions.CASTS, "where", "clip", "full", "full_like") and model.dtype.char in "dD"


def _propagated(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], operands: list[Any]) -> list[int]:
    is_cut = "fft" in name and (len(args) > 1 or not kwargs.keys() <= {"axis", "axes", "norm"})
    if name in functions.PROPAGATING and not is_cut:
        return list(range(len(operands)))
    is_positive_power = name == "power" and type(args[1]) in (int, float) and args[1] > 0
    is_first = operands and args and operands[0] is array_of(args[0])
    return [0] if is_first and (name == "divide" or is_positive_power) else []


def _signature(values: Any, keeps_numbers: bool) -> tuple[Hashable, ...]:
    parts: list[Any] = []
    for each in values:
        kind = type(each)
        if kind is np.ndarray:
            parts.append((each.dtype, each.shape, each.strides))
        elif kind is Deferred:
            parts.append((kind, each.array.dtype))
        elif kind is slice or (kind in _INEXACT and not keeps_numbers):
            parts.append(kind)
        elif kind is list or kind is tuple:
            parts.append((kind, _signature(each, keeps_numbers)))
        elif kind in ATOMS or (kind is type and each in ATOMS):
            parts.append((kind, models.stand_in(each) if kind is int and not keeps_numbers else each))
        else:
            raise refusal_of(each)
    return tuple(parts)


_known: dict[Hashable, Recipe] = {}


def recipe_for(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Recipe:
    keeps_numbers = function.ufunc is None or function.name == "power"
    key = function.call, _signature(args, keeps_numbers), _signature(kwargs.items(), True) if kwargs else ()
    if (recipe := _known.get(key)) is None:
        if len(_known) == _MOST_KEPT:
            _known.clear()
        recipe = _known[key] = Recipe(function, args, kwargs)
    return recipe

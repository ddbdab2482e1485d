"""What the host can tell of a program's integers from those of a call: exact values, bounds and estimates."""

from collections.abc import Iterable, Mapping
from math import prod
from typing import cast

import numpy as np

from clarray.ops.loops import operations
from clarray.ops.loops.operands import MODERATE, Affine, Const, Operand, Var, variables_in
from clarray.ops.loops.tree import Assign, Body, Extents, For, Let, accesses_in, walk

GUESSED_COUNT = 64  # of a loop whose length depends on data
_SMALL = 1 << 12


def is_bounded(value: Affine) -> bool:
    """Whether `Sizes.most` has an answer. That does not depend on the call."""
    return all(
        var.is_given or (var.low > -MODERATE if factor < 0 else _is_bounded_above(var)) for var, factor in value.terms
    )


def _is_bounded_above(var: Var) -> bool:
    return var.high <= _SMALL or (var.ceiling is not None and is_bounded(var.ceiling))


def parameters_behind(operands: Iterable[Operand], first: Mapping[Var, Affine] | None = None) -> set[Var]:
    """The parameters on which all that `Sizes` says of these depends, if it is given these `first_values`."""
    seen: set[Var] = set()
    pending = list(variables_in(operands))
    while pending:
        if (var := pending.pop()) not in seen:
            seen.add(var)
            pending += variables_in([*var.args, *filter(None, [var.ceiling, first.get(var) if first else None])])
    return {var for var in seen if var.is_given and not var.args}


def given_extents(body: Body) -> list[Affine]:
    """The lengths of its loops and arrays that the host can compute."""
    extents = [each.count for each in walk(body) if isinstance(each, For)]
    extents += [extent for each in accesses_in(body) for extent in each.base.shape]
    return [each for each in dict.fromkeys(extents) if all(var.is_given for var, _ in each.terms)]


def first_values(body: Body) -> dict[Var, Affine]:
    """What each integer cell starts with, for the cell and its copies."""
    found: dict[Var, Affine] = {}
    for each in walk(body):
        if isinstance(each, Assign) and isinstance(each.value, Affine):
            found.setdefault(each.cell, each.value)
        elif isinstance(each, Let) and not each.op and isinstance(source := each.args[0], Affine):
            found |= {each.var: found[source.as_var]} if source.as_var in found else {}
    return found


class Sizes:
    def __init__(
        self,
        parameters: Mapping[Var, int],
        first: Mapping[Var, Affine] | None = None,
        classes: Mapping[Affine, int] | None = None,
    ) -> None:
        """`first` has the `first_values`, for better estimates. Extents of one of the `classes` are equal."""
        self._exact = dict(parameters)
        self._first, self._classes = first or {}, classes or {}
        self._typical: dict[Var, int | None] = {}

    def tell(self, parameter: Var, value: int) -> None:
        self._exact[parameter] = value

    def are_equal(self, a: Affine, b: Affine) -> bool:
        """For certain, even if the parameters have been rounded."""
        return a == b or self._classes.get(a, -1) == self._classes.get(b, -2)

    def exact(self, operand: Operand) -> int:
        """Of what is made of given variables."""
        if type(operand) is Affine:
            total, exact = operand.constant, self._exact
            for var, factor in operand.terms:
                total += factor * (exact[var] if var in exact else self.exact(var))
            return total
        if isinstance(operand, Const):
            return int(operand.value)
        assert isinstance(operand, Var)
        if operand not in self._exact:
            self._exact[operand] = _computed(operand, [self.exact(each) for each in operand.args])
        return self._exact[operand]

    def most(self, value: Affine) -> int:
        """An upper bound, of a value that `is_bounded`."""
        return value.constant + sum(factor * self._extreme(var, factor > 0) for var, factor in value.terms)

    def _extreme(self, var: Var, is_upper: bool) -> int:
        if var.is_given:
            return self.exact(var)
        if not is_upper:
            return var.low
        bounds = [var.high]
        if var.ceiling and is_bounded(var.ceiling):
            bounds.append(self.most(var.ceiling))
        if var.op is operations.QUOTIENT:
            dividend, divisor = cast(Extents, var.args)
            if is_bounded(dividend) and divisor.interval[0] > 1:
                bounds.append(max(self.most(dividend), 0) // divisor.interval[0])
        return min(bounds)

    def most_elements(self, shape: Iterable[Affine]) -> int:
        return prod(max(self.most(extent), 0) for extent in shape)

    def typical(self, operand: Operand) -> int | None:
        """Its value when each loop around it is half done, unless it depends on data."""
        if isinstance(operand, Affine):
            total = operand.constant
            for var, factor in operand.terms:
                if (value := self.typical(var)) is None:
                    return None
                total += factor * value
            return total
        if operand.dtype.kind not in "biu":
            return None
        if isinstance(operand, Const) or operand.is_given:
            return self.exact(operand)
        if operand not in self._typical:
            self._typical[operand] = None  # in case its first value depends on itself
            self._typical[operand] = self._estimated(operand)
        return self._typical[operand]

    def _estimated(self, var: Var) -> int | None:
        if var.args:
            values = [value for each in var.args if (value := self.typical(each)) is not None]
            return _computed(var, values) if len(values) == len(var.args) else None
        last = self.typical(var.ceiling) if var.ceiling else None
        return self._long_first_value(var) if last is None else (last + 1) // 2

    def _long_first_value(self, var: Var) -> int | None:
        """Such as the length of an array that shrinks from turn to turn. A short one may be a count that grows."""
        first = self._first.get(var)
        if first is None or not parameters_behind([first]) <= self._exact.keys():
            return None
        value = self.typical(first)
        return value if value is not None and value > GUESSED_COUNT else None

    def count(self, value: Affine) -> int:
        """A typical length."""
        if (typical := self.typical(value)) is not None:
            return max(typical, 0)
        return max(min(self.most(value), GUESSED_COUNT), 0) if is_bounded(value) else GUESSED_COUNT


def _computed(var: Var, values: list[int]) -> int:
    if var.op is None:
        return (values[0] + 2**63) % 2**64 - 2**63
    if var.op.ufunc is np.multiply and var.low <= (product := values[0] * values[1]) <= var.high:
        return product  # the commonest case, at a tenth of NumPy's cost
    with np.errstate(all="ignore"):
        return int(operations.evaluate(var.op, values))

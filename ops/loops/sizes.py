"""What the host can tell of a program's integers from those of a call: exact values, bounds and estimates."""

from collections.abc import Iterable, Mapping
from math import prod

import numpy as np

from clarray.ops.loops import operations
from clarray.ops.loops.operands import MODERATE, Affine, Const, Operand, Var, variables_in

GUESSED_COUNT = 64  # of a loop whose length depends on data
_SMALL = 1 << 12


def is_bounded(value: Affine) -> bool:
    """Whether `Sizes.most` has an answer. That does not depend on the call."""
    return all(
        var.is_given or (var.low > -MODERATE if factor < 0 else _is_bounded_above(var)) for var, factor in value.terms
    )


def _is_bounded_above(var: Var) -> bool:
    return var.high <= _SMALL or (var.ceiling is not None and is_bounded(var.ceiling))


def parameters_behind(operands: Iterable[Operand]) -> set[Var]:
    """The parameters on which all that `Sizes` says of these depends."""
    seen: set[Var] = set()
    pending = list(variables_in(operands))
    while pending:
        if (var := pending.pop()) not in seen:
            seen.add(var)
            pending += variables_in([*var.args, *filter(None, [var.ceiling])])
    return {var for var in seen if var.is_given and not var.args}


class Sizes:
    def __init__(self, parameters: Mapping[Var, int]) -> None:
        self._exact = dict(parameters)
        self._typical: dict[Var, int | None] = {}

    def tell(self, parameter: Var, value: int) -> None:
        self._exact[parameter] = value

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
        return min(var.high, self.most(var.ceiling)) if var.ceiling and is_bounded(var.ceiling) else var.high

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
            self._typical[operand] = self._estimated(operand)
        return self._typical[operand]

    def _estimated(self, var: Var) -> int | None:
        if var.args:
            values = [value for each in var.args if (value := self.typical(each)) is not None]
            return _computed(var, values) if len(values) == len(var.args) else None
        last = self.typical(var.ceiling) if var.ceiling else None
        return None if last is None else (last + 1) // 2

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

"""Fourier-Motzkin elimination, on inequalities among integers.

Dividing each inequality by the GCD of its factors, and rounding its constant down, also gives the GCD test.
"""

from collections.abc import Callable, Iterable
from math import gcd
from typing import NamedTuple

from clarray.ops.loops.operands import MODERATE, Affine, Var, combination

_MOST_ROWS = 160


class Row(NamedTuple):
    """`value` is at least zero."""

    value: Affine
    is_from_goal: bool = False  # it follows from the question, and not only from what is known anyway


class _ContradictionError(Exception):
    pass


class _System:
    """Of the inequalities with equal factors it keeps the strongest."""

    def __init__(self) -> None:
        self.rows: dict[tuple[tuple[Var, int], ...], Row] = {}

    def add(self, value: Affine, is_from_goal: bool) -> None:
        if not value.terms:
            if value.constant < 0:
                raise _ContradictionError
            return
        if (divisor := gcd(*[factor for _, factor in value.terms])) > 1:
            value = Affine(tuple([(var, factor // divisor) for var, factor in value.terms]), value.constant // divisor)
        old = self.rows.get(value.terms)
        if old is None or value.constant < old.value.constant:
            self.rows[value.terms] = Row(value, is_from_goal)

    def cheapest(self, is_kept: Callable[[Var], bool]) -> Var | None:
        """The variable to eliminate next: the one that makes the fewest rows."""
        signs: dict[Var, list[int]] = {}
        for terms in self.rows:
            for var, factor in terms:
                if not is_kept(var):
                    signs.setdefault(var, [0, 0])[factor > 0] += 1
        return min(signs, key=lambda var: signs[var][0] * signs[var][1], default=None)

    def eliminate(self, var: Var) -> None:
        bounds = [(row, factor) for row in self.rows.values() if (factor := row.value.factor_of(var))]
        for row, _ in bounds:
            del self.rows[row.value.terms]
        for lower, a in bounds:
            for upper, b in bounds:
                if a > 0 > b and len(self.rows) < _MOST_ROWS:  # to forget a row only loses knowledge
                    self.add(lower.value * -b + upper.value * a, lower.is_from_goal or upper.is_from_goal)


def with_definitions(values: Iterable[Affine], is_kept: Callable[[Var], bool]) -> list[Affine]:
    """What is known of the variables in these values, and in that, wherever they are defined."""
    found: list[Affine] = []
    seen: set[Var] = set()
    pending = list(values)
    while pending:
        for var, _ in pending.pop().terms:
            if var not in seen and not is_kept(var):
                seen.add(var)
                found += var.facts
                found += [Affine(((var, 1),), -var.low)] * (var.low > -MODERATE)
                found += [Affine(((var, -1),), var.high)] * (var.high < 2**16)
                pending += var.facts
    return found


def project(goals: Iterable[Affine], facts: Iterable[Affine], is_kept: Callable[[Var], bool]) -> list[Row] | None:
    """What the kept variables must satisfy if all goals and facts hold. None means that they cannot."""
    system = _System()
    try:
        for fact in facts:
            system.add(fact, False)
        for goal in goals:
            system.add(goal, True)
        while var := system.cheapest(is_kept):
            system.eliminate(var)
    except _ContradictionError:
        return None
    return list(system.rows.values())


def renamed(value: Affine, names: Callable[[Var], Var]) -> Affine:
    return combination([(names(var), factor) for var, factor in value.terms], value.constant)

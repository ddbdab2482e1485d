"""Proving inequalities, if need be only for calls like the present one.

What is not true of all sizes is often true of all that make sense, such as `n >= 2` for `a[1:-1]`. The prover then
notes a *guard* on the given variables, which each later call checks before it uses the program.
"""

from collections.abc import Sequence
from typing import TypeAlias

from clarray.ops.loops import inequalities
from clarray.ops.loops.operands import Affine, Facts, Operand, Var
from clarray.ops.loops.sizes import Sizes

Guard: TypeAlias = tuple[Affine, ...] | Var  # one of these is at least zero; or a boolean that is true


def is_met(guard: Guard, sizes: Sizes) -> bool:
    if isinstance(guard, Var):
        return bool(sizes.exact(guard))
    return any(sizes.exact(each) >= 0 for each in guard)


class Prover:
    def __init__(self, sample: Sizes | None) -> None:
        """With no sample of a call, it proves only what holds for every call."""
        self._sample = sample
        self.guards: dict[Guard, None] = {}

    @property
    def may_guard(self) -> bool:
        return self._sample is not None

    def _is_kept(self, var: Var) -> bool:
        return var.is_given and self.may_guard

    def completed(self, values: Sequence[Affine]) -> list[Affine]:
        """What the definitions of their variables add to these values."""
        return inequalities.with_definitions(values, self._is_kept)

    def guard_against(self, goals: Sequence[Affine], facts: Sequence[Affine]) -> tuple[Affine, ...] | None:
        """A guard under which the goals cannot all hold. It is empty if none is needed, and None if there is none."""
        rows = inequalities.project(goals, facts, self._is_kept)
        if rows is None or any(row.value.interval[1] < 0 for row in rows):
            return ()
        sample = self._sample
        rows = [row for row in rows if row.value.interval[0] < 0]
        # That this call never comes here says nothing about the next.
        if sample is None or not any(row.is_from_goal and sample.exact(row.value) < 0 for row in rows):
            return None
        return tuple([-row.value - 1 for row in rows])

    def accept(self, guards: Sequence[tuple[Affine, ...] | None]) -> bool:
        """Rely on all of these guards, if each exists."""
        if None in guards:
            return False
        self.guards |= dict.fromkeys(filter(None, guards))
        return True

    def holds(self, claims: Sequence[Affine], facts: Facts) -> bool:
        """Whether each claim is at least zero where the facts hold."""
        guards = []
        for claim in claims:
            low, high = claim.interval
            if low >= 0 or claim in facts:
                continue
            if high < 0:
                return False
            guards.append(self.guard_against([-claim - 1], [*facts, *self.completed([claim, *facts])]))
            if guards[-1] is None:
                return False
        return self.accept(guards)

    def is_avoided(self, facts: Facts, unless: Affine) -> bool:
        """Whether a guard makes sure that calls never come where the facts hold.

        That is worth a translation of its own only while `unless`, a given value, is negative.
        """
        given = [fact for fact in facts if fact.terms and all(var.is_given for var, _ in fact.terms)]
        if self._sample is None or unless.interval[0] >= 0:
            return False
        if self._sample.exact(unless) < 0 and any(self._sample.exact(fact) < 0 for fact in given):
            return self.accept([tuple(-fact - 1 for fact in given)])
        self.accept([(fact, unless) for fact in given])
        return False

    def assumes(self, condition: Operand) -> bool:
        """Whether a guard makes sure that this boolean is true."""
        if self._sample and isinstance(condition, Var) and condition.is_given and self._sample.exact(condition):
            self.guards[condition] = None
            return True
        return False

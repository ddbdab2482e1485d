"""The formula of the maps that a custom call's own kernel computes."""

from functools import lru_cache

from clarray.ops.library.inlined import CallWithMaps, Terms
from clarray.ops.schedule.formula import Formula, Term, formula
from clarray.ops.schedule.steps import Call, Kernel, Step


@lru_cache(maxsize=256)
def formula_of(terms: Terms) -> Formula:
    return formula(tuple(Term(*term) for term in terms), (len(terms) - 1,))


def formula_in(step: Step) -> Formula | None:
    """The one that takes the step's scalars, be it a kernel or a call with maps."""
    if isinstance(step, Call) and isinstance(step.op, CallWithMaps) and step.op.terms:
        return formula_of(step.op.terms)
    return step.formula if isinstance(step, Kernel) else None

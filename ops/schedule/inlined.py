"""The formula of the maps that a custom call's own kernel computes."""

from functools import lru_cache

from clarray.ops.library.inlined import Terms
from clarray.ops.schedule.formula import Formula, Term, formula


@lru_cache(maxsize=256)
def formula_of(terms: Terms) -> Formula:
    return formula(tuple(Term(*term) for term in terms), (len(terms) - 1,))

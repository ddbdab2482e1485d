"""What each generated function of a kernel with reductions computes, and the templates that call those."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from clarray.ops.schedule.formula import Formula

_SWEEP, _REDUCTION = (re.compile(rf"(?<=\w_){letter}\b") for letter in "SR")


class Part(NamedTuple):
    """The terms of one function. Those of elements and those of rows are passed on in a struct for each."""

    given: list[int]  # by earlier functions
    computed: list[int]
    saved: list[int]  # for later ones
    stored: tuple[int, ...]


def parts_of(body: Formula, held: Collection[int]) -> list[tuple[Part, Part]]:
    """For each sweep, the work for an element, and that for the row afterwards. Elements keep their `held` terms."""
    for_elements = body.per_row.intersection(k for sweep in body.sweeps for k in body.behind(sweep.needs, body.per_row))
    parts: list[Part] = []
    kept: set[int] = set()
    of_row = set(body.reductions)

    def add(targets: Iterable[int], known: set[int], passes_on: Collection[int], stored: tuple[int, ...]) -> list[int]:
        needed = body.behind(targets, known)
        computed = [k for k in needed if k not in known]
        saved = [k for k in computed if k in passes_on]
        parts.append(Part([k for k in needed if k in known], computed, saved, stored))
        return saved

    for depth, sweep in enumerate(body.sweeps, 1):
        is_last = depth == len(body.sweeps)
        kept.update(add(sweep.needs, kept | of_row, held, body.element_results if is_last else ()))
        if is_last:
            add(body.row_results, of_row, (), body.row_results)
        else:
            wanted = [k for k in for_elements - of_row if body.depths[k] == depth]
            of_row.update(add(wanted, of_row, wanted, ()))
    return list(zip(parts[::2], parts[1::2], strict=True))


def held_terms(body: Formula, is_cpu: bool) -> list[int]:
    """A GPU keeps all that it would need again, in registers. A CPU finds its loads again in its cache."""
    stages = [sweep.needs for sweep in body.sweeps]
    return body.worth_keeping(stages) if is_cpu else body.shared(stages)


def row_terms(body: Formula, parts: list[tuple[Part, Part]]) -> list[int]:
    return [*body.reductions, *(k for _, row in parts for k in row.saved)]


def for_sweep(template: str, body: Formula, number: int) -> str:
    """A template's text for one sweep, whose number takes the place of S in names such as `run_S`.

    A line with names such as `combine_R` is there once for each of the sweep's reductions, with its term's number.
    The widest come first, so that structs need no padding between them.
    """
    reductions = sorted(body.sweeps[number].reductions, key=lambda k: -body.terms[k].dtype.itemsize)
    lines = []
    for line in _SWEEP.sub(str(number), template).splitlines(keepends=True):
        lines += [_REDUCTION.sub(str(k), line) for k in reductions] if _REDUCTION.search(line) else [line]
    return "".join(lines)

"""Cutting a formula with reductions into pieces that pass values through memory, for where one launch will not do."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from clarray.ops.schedule.formula import Formula, Reduction, Term, formula


class Piece(NamedTuple):
    """A formula that takes all the scalars of the whole one, or none."""

    formula: Formula
    reads: tuple[int, ...]  # the terms of the whole that its loads and positions stand for
    makes: tuple[int, ...]  # likewise, its results
    is_map_of_rows: bool  # its index space has one element for each row


@lru_cache(maxsize=512)
def by_sweep(body: Formula) -> list[Piece]:
    """A piece for each sweep, with the terms that follow from its reductions."""
    return _pieces(body, lambda k: (body.depths[k] - (k in body.per_row),))


@lru_cache(maxsize=512)
def apart(body: Formula) -> list[Piece]:
    """Plain maps, and plain reductions with one result each."""

    def stage_of(k: int) -> tuple[int, ...]:
        if k in body.reductions:
            return body.depths[k], 0, k
        return body.depths[k], 1 if k in body.per_row else 2

    return _pieces(body, stage_of)


@lru_cache(maxsize=512)
def each_reduction(body: Formula) -> list[Piece]:
    """Each by itself, given all that is known of its row."""
    return [_piece(body, [k], body.per_row - {k}) for k in body.reductions]


@lru_cache(maxsize=512)
def around_totals(body: Formula) -> tuple[Piece, Piece]:
    """For one sweep over rows that are split: the piece that reduces the parts, and the one that joins them."""
    first = _piece(body, (*body.reductions, *body.element_results), ())
    return first, _piece(body, body.row_results, body.reductions, joins=True)


@lru_cache(maxsize=512)
def alone(body: Formula, term: int) -> Piece:
    """One term that follows from no reduction, once the values of lookups are stored."""
    return _piece(body, [term], body.lookups)


@lru_cache(maxsize=512)
def after_lookups(body: Formula) -> Piece:
    """The whole, with a plain load for each lookup."""
    scalars = (k for k, term in enumerate(body.terms) if term.op == "scalar")
    places = {k: place for place, k in enumerate(body.behind((*body.results, *scalars), body.lookups))}
    terms = tuple(
        Term("load", (), dtype) if k in body.lookups else Term(op, tuple(places[a] for a in arguments), dtype)
        for k, (op, arguments, dtype) in enumerate(body.terms)
        if k in places
    )
    own = formula(terms, tuple(places[k] for k in body.results), frozenset(places[k] for k in body.per_row))
    return Piece(own, tuple(k for k in body.loads if k in places), body.results, False)


def _pieces(body: Formula, stage_of: Callable[[int], tuple[int, ...]]) -> list[Piece]:
    def in_stages(terms: Collection[int]) -> list[list[int]]:
        stages = defaultdict(list)
        for k in sorted(terms):
            stages[stage_of(k)].append(k)
        return [stages[key] for key in sorted(stages)]

    read_by_elements = (k for sweep in body.sweeps for k in body.behind(sweep.needs, body.per_row))
    cuts = {*body.results, *body.reductions, *body.per_row.intersection(read_by_elements)}
    needs = [[body.terms[k].arguments[0] if k in body.reductions else k for k in own] for own in in_stages(cuts)]
    cuts.update(body.worth_keeping(needs, stored=body.results))
    pieces, wanted = [], set(body.results)
    for own in reversed(in_stages(cuts)):
        cuts.difference_update(own)
        if targets := [k for k in own if k in wanted]:
            pieces.append(_piece(body, targets, cuts))
            wanted.update(pieces[-1].reads)
    return pieces[::-1]


def _piece(body: Formula, targets: Sequence[int], stored: Collection[int], joins: bool = False) -> Piece:
    """If it `joins`, what is stored of a reduction is partial results."""
    needed = body.behind(targets, stored)
    scalars = [k for k, term in enumerate(body.terms) if term.op == "scalar"]
    terms: list[Term] = []
    places: dict[int, int] = {}
    per_row: set[int] = set()
    for k in needed if set(scalars).isdisjoint(needed) else sorted({*needed, *scalars}):
        op, arguments, dtype = body.terms[k]
        terms.append(Term("load", (), dtype) if k in stored else Term(op, tuple(places[a] for a in arguments), dtype))
        if k in stored and joins:
            terms.append(Term(op, (len(terms) - 1,), dtype))
        places[k] = len(terms) - 1
        if isinstance(terms[-1].op, Reduction) or (k in body.per_row and per_row.intersection(terms[-1].arguments)):
            per_row.add(places[k])
    reads = tuple(k for k in needed if k in stored or k in body.loads)
    own = formula(tuple(terms), tuple(places[k] for k in targets), frozenset(per_row))
    return Piece(own, reads, tuple(targets), not per_row and targets[0] in body.per_row)

"""Subscripts such as `i * n + j`, which address a flat array as if it had rows of length `n`."""

from collections.abc import Iterator

import numpy as np

from clarray.ops.loops.operands import MODERATE, ZERO, Affine, Var, affine, newest_in, variables_in
from clarray.ops.loops.prover import Prover
from clarray.ops.loops.tree import Access, Extents, For


def given_ceiling(value: Affine) -> Affine | None:
    """An upper bound that the host can compute."""
    total = affine(value.constant)
    for var, factor in value.terms:
        if var.is_given:
            total += affine(var) * factor
        elif factor < 0 and var.low >= 0:
            continue
        elif factor > 0 and var.ceiling and (ceiling := given_ceiling(var.ceiling)):
            total += ceiling * factor
        else:
            return None
    return total


def _factors(var: Var) -> Iterator[tuple[Affine, Affine]]:
    """In both orders, if it is a product that cannot wrap."""
    if var.op and var.op.ufunc is np.multiply and var.low >= 0 and var.high <= MODERATE:
        a, b = var.args
        if isinstance(a, Affine) and isinstance(b, Affine):
            yield from ((a, b), (b, a))


def _row_and_column(index: Affine, length: Affine) -> tuple[Affine, Affine]:
    row, column = ZERO, index
    for var, factor in index.terms:
        if rows := next((other for each, other in _factors(var) if each == length), None):
            row, column = row + rows * factor, column - affine(var) * factor
    first, scale = length.terms[0]
    whole_rows = column.factor_of(first) // scale
    return row + whole_rows, column - length * whole_rows


def _split(x: Affine, y: Affine, a: Access, b: Access, loop: For, prover: Prover) -> Iterator[tuple[Affine, Affine]]:
    lengths = (length for var in variables_in([x, y]) for length, _ in _factors(var))
    for length in dict.fromkeys(each for each in lengths if newest_in([each]) < loop.serial):
        (row, column), (other_row, other_column) = _row_and_column(x, length), _row_and_column(y, length)
        columns = (column, a.facts), (other_column, b.facts)
        if all(prover.holds([each, length - 1 - each], facts) for each, facts in columns):
            yield from _split(row, other_row, a, b, loop, prover)
            yield from _split(column, other_column, a, b, loop, prover)
            return
    yield x, y


def subscripts_of(a: Access, b: Access, loop: For, prover: Prover) -> tuple[Extents, Extents]:
    """Of two accesses to one array. Where both keep within their rows, the row and the column count as two axes."""
    pairs = [pair for x, y in zip(a.index, b.index, strict=True) for pair in _split(x, y, a, b, loop, prover)]
    return tuple(x for x, _ in pairs), tuple(y for _, y in pairs)

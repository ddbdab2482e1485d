"""A function that has run on symbols gives its own results for all other numbers."""

import itertools
from math import prod

import pytest

from clarray.ops.ir import symbols
from clarray.ops.ir.layout import Layout


def twins(a, b, c):
    with symbols.Twins() as table:
        return [table.first("kind", (each,), k, symbols.apply(max, each, 0) & 4) for k, each in enumerate((a, b, c))]


FUNCTIONS = [
    lambda a, b, c: (sorted([a, b, c]), max(a, 2) - min(b, c)),
    lambda a, b, c: [a < 2, a <= 2, a == 2, a > 1, a >= 3, a != 1, b < 0, b > 0, bool(b), b == -1, a * 1 + 0 * c],
    lambda a, b, c: [a == b, b == c, a == 3, c * c, c > 2.5, (a, b) == (b, 1)],
    lambda a, b, c: [divmod(a, c) if c else -b, abs(a - b).bit_length(), 1 << abs(c), a / 2 > b],
    lambda a, b, c: [list(range(a)), "x" * b, f"{c}", prod((a, b, c))],
    lambda a, b, c: [Layout(a, (b, 2), ()), symbols.apply(divmod, a * b, 7)],
    twins,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_results(function, rng):
    parameterised = symbols.Parameterised(lambda numbers: function(numbers[0], *numbers[1]), patience=0)
    for a, b, c in rng.permutation(list(itertools.product(range(-2, 6), repeat=3))).tolist():
        assert parameterised((a, (b, c))) == function(a, b, c)


def test_one_run_serves_all_numbers_that_take_its_path():
    runs = []
    function = symbols.Parameterised(lambda numbers: runs.append(1) or [2 * numbers[0], numbers[0] > 500], patience=1)
    assert [function((k,)) for k in range(1000)] == [[2 * k, k > 500] for k in range(1000)]
    assert len(runs) == 3


def test_symbols_are_seldom_tried_where_they_never_help():
    kinds = []
    function = symbols.Parameterised(lambda numbers: kinds.append(type(numbers[0])) or [int(numbers[0])], patience=1)
    assert [function((k,)) for k in range(1000)] == [[k] for k in range(1000)]
    assert kinds.count(symbols.Symbol) < 16

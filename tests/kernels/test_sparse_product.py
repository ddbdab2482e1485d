"""The product of a sparse matrix and a dense one: its balance, its epilogue, and its way beyond the budget."""

import numpy as np
import pytest
import scipy.sparse
from support import assert_same, quick, sample

import clarray as ca
import clarray.scipy.sparse as sp
from clarray.ops.library.sparse import WINDOW

LENGTHS = {
    "short": [5] * 700,
    "mostly empty": [0] * 2500 + [3] + [0] * 1100 + [40, 1] + [0] * 1500,
    "medium": [81, 16, 32, 33, 700, 1300] * 3,
    "on the edges of windows": [0] * (WINDOW - 1) + [WINDOW, WINDOW - 1, WINDOW - 1, 9 * WINDOW - 1],
    "a few hold most": [2] * 300 + [9000, 0, 2100] + [1] * 200 + [3000],
}


def with_rows(lengths, columns=300, dtype=None):
    """Small integers, so that every order of summing is exact. Indices are unsorted, and repeat."""
    rng, indptr = np.random.default_rng(0), np.cumsum([0, *lengths])
    values = small(indptr[-1], dtype)
    return scipy.sparse.csr_array((values, rng.integers(0, columns, indptr[-1]), indptr), (len(lengths), columns))


def small(shape, dtype=None):
    values = sample(shape, dtype, seed=1)
    return np.round(3 * values) if values.dtype.kind in "fc" else values


@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
def test_rows_of_any_lengths(families, lengths):
    matrix = with_rows(lengths)
    ours = sp.csr_array(matrix)
    for x in (small(300), small((300, 11))):
        assert_same(ours @ ca.asarray(x), matrix @ x)


@pytest.mark.parametrize("columns", quick([50, 1700], 1700))
def test_beyond_the_budget(families, tiny_budget, columns):
    matrix = with_rows([2] * 1200 + [0] * 600 + [2500, 1], columns)
    ours, x, b = sp.csr_array(matrix), small((columns, 3)), small(1802)
    assert_same(ca.asarray(b) - ours @ ca.asarray(x)[:, 1], b - matrix @ x[:, 1])
    assert_same(ours @ ca.asarray(x), matrix @ x)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("entry", "factor"), [("bool", "bool"), ("int8", "int8"), ("float32", "complex64"), ("complex128", "int64")]
)
def test_types(families, entry, factor):
    matrix, x = with_rows(LENGTHS["medium"], dtype=entry), small(300, factor)
    x = x % 7 if factor == "int64" else x
    assert_same(sp.csr_array(matrix) @ x, matrix @ x)


def test_values_that_are_not_finite_reach_only_their_own_rows(families):
    matrix, x = with_rows([3, 0, 2] * 50 + [2000]), small(300)
    x[matrix.indices[[0, -1]]] = np.inf, np.nan
    assert_same(sp.csr_array(matrix) @ x, matrix @ x)


def test_sums_repeat_bit_for_bit(families):
    matrix = with_rows(LENGTHS["a few hold most"])
    matrix.data, x = sample(matrix.nnz), sample(300, seed=1)
    first = ca.asnumpy(sp.csr_array(matrix) @ x)
    assert_same(ca.asarray(first), matrix @ x, ulps=64, scale=100)
    assert_same(sp.csr_array(matrix) @ x, first)


def test_an_epilogue_shares_the_launch(families):
    matrix, x, b = with_rows(LENGTHS["short"]), small(300), small(1400)
    ours, our_x, our_b = sp.csr_array(matrix), ca.asarray(x), ca.asarray(b)
    ca.evaluate(ours @ our_x)
    for scale in (2.0, -0.5):
        with ca.profile() as profile:
            ca.evaluate(result := (our_b[::2] - scale * (ours @ our_x)) > 3 * our_b[700:])
        assert (profile.launches, profile.flops) == (1, 2 * matrix.nnz)
        assert_same(result, (b[::2] - scale * (matrix @ x)) > 3 * b[700:])
    assert profile.plans == 0


@pytest.mark.thorough
def test_other_epilogues(families):
    matrix, x, b = with_rows(LENGTHS["a few hold most"]), small((300, 5)), small(5)
    ours = sp.csr_array(matrix)
    assert_same(ca.maximum(ours @ x + b, 0) - ours @ (2 * x), np.maximum(matrix @ x + b, 0) - matrix @ (2 * x))
    held = ours @ x
    assert_same([held + 1, held], [matrix @ x + 1, matrix @ x])
    assert_same(ours @ x[:, :1] + b, matrix @ x[:, :1] + b)


def test_a_vector_may_move_through_a_matrix():
    matrix, x = with_rows(LENGTHS["short"]), small((40, 300))
    ours, our_x = sp.csr_array(matrix), ca.asarray(x)
    for row in range(40):  # enough for the launches to be worked out with symbols
        assert_same(ours @ our_x[row], matrix @ x[row])


def test_a_transpose_is_sorted_once():
    matrix, x = with_rows(LENGTHS["short"]), small(700)
    ours, our_x = sp.csr_array(matrix), ca.asarray(x)
    ca.evaluate(ours.T @ our_x)
    with ca.profile() as profile:
        assert_same([ours.T @ our_x], [matrix.T @ x])
    assert profile.launches == 1
    ours.data *= 2
    assert_same(our_x @ ours, 2 * x @ matrix)


@pytest.mark.parametrize("factor", [2, 1 + 2j])
def test_an_epilogues_scalars_change_between_runs(factor):
    matrix, x = with_rows(LENGTHS["short"], dtype="float32"), small(300, "complex64")
    ours, given = sp.csr_array(matrix), ca.asarray(x)
    for k in range(1, 4):
        product = (ours @ (given + k)) * (k * factor) - 5
        assert "sparse product" in ca.explain(product)._repr_html_()
        assert_same(product, (matrix @ (x + k)) * (k * factor) - 5)

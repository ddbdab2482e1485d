"""Norms and condition numbers."""

import numpy as np
import pytest
from support import assert_same, check, sample

import clarray as ca

VECTOR_ORDERS = [None, 0, 1, -1, 2, -2, 3, 0.5, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]


@pytest.mark.parametrize("dtype", ["bool", "int8", "float32", "float64", "complex64"])
@pytest.mark.parametrize("keepdims", [False, True])
def test_every_order_and_axis(interpreted, dtype, keepdims):
    a = sample((3, 4, 5), dtype)
    check(lambda xp, a: xp.linalg.norm(a, keepdims=keepdims), a, ulps=8)
    for order in VECTOR_ORDERS:
        check(lambda xp, a, p=order: [xp.linalg.norm(a, p, axis, keepdims) for axis in (0, -1, (1,))], a, ulps=8)
        for axis in (None, 1, (2, 0)) if order is not None else ():
            check(lambda xp, a, p=order, k=axis: xp.linalg.vector_norm(a, axis=k, keepdims=keepdims, ord=p), a, ulps=8)
    for order in MATRIX_ORDERS:
        check(lambda xp, a, p=order: xp.linalg.norm(a, p, (2, 0), keepdims), a, ulps=32, scale=1)
        check(lambda xp, a, p=order: xp.linalg.matrix_norm(a, ord=p, keepdims=keepdims), a, ulps=32, scale=1)


def test_norms_of_nothing_are_zero(interpreted):
    assert all(ca.linalg.norm(ca.empty(0), order) == 0 for order in (None, 1, 2, np.inf))
    assert all(ca.linalg.norm(ca.empty((0, 3)), order) == 0 for order in ("fro", "nuc", 1, 2, np.inf))


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((3,), {"ord": "fro"}, ValueError, "Invalid norm order 'fro' for vectors"),
        ((3, 3), {"ord": 3}, ValueError, "Invalid norm order for matrices"),
        ((3, 3, 3), {"ord": 2}, ValueError, "Improper number of dimensions"),
        ((3, 3), {"axis": (1, -1)}, ValueError, "Duplicate axes"),
        ((3, 3), {"axis": 2}, np.exceptions.AxisError, "out of bounds"),
        ((3, 3), {"axis": [0, 1]}, TypeError, "must be None, an integer or a tuple"),
    ],
)
def test_bad_arguments(shape, options, error, message):
    with pytest.raises(error, match=message):
        ca.linalg.norm(ca.ones(shape), **options)


def test_norms_on_the_device(budgets):
    check(lambda xp, a: xp.linalg.norm(a, axis=1), sample((60, 50)), ulps=8)


def test_a_norm_stores_nothing_of_its_operands_size():
    a, b = ca.asarray(sample((300, 200))), ca.asarray(sample((300, 200), seed=1))
    with ca.profile() as profile:
        ca.evaluate(ca.linalg.norm(a - b, axis=1))
    assert profile.launches <= 2
    assert profile.largest_buffer < a.nbytes // 10


@pytest.mark.parametrize("order", MATRIX_ORDERS)
def test_cond(interpreted, order):
    check(lambda xp, a: xp.linalg.cond(a, order), sample((3, 4, 4)), ulps=64)
    check(lambda xp, a: xp.linalg.cond(a, order), [[2, 1], [1, 3]], ulps=16)
    got = ca.linalg.cond([np.zeros((2, 2)), np.eye(2)], order)
    assert_same(got, np.array([np.inf, np.linalg.cond(np.eye(2), order)]), ulps=4)


def test_cond_refuses_what_numpy_refuses():
    for shape, order in [((0, 0), None), ((2, 3), 1), ((3,), None)]:
        with pytest.raises(np.linalg.LinAlgError):
            ca.linalg.cond(ca.ones(shape), order)

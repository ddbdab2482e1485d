"""`ndarray` is the class of arrays, and is called as NumPy's is."""

import pickle

import numpy as np
import pytest

import clarray as ca


@pytest.mark.parametrize(
    "make",
    [
        lambda xp: xp.ndarray(5),
        lambda xp: xp.ndarray((), "i2"),
        lambda xp: xp.ndarray((2, 3), dtype=xp.float32),
        lambda xp: xp.ndarray(shape=[2, 3, 4], dtype=complex, order="F"),
        lambda xp: xp.ndarray(xp.asarray([3, 0]), bool),
    ],
)
def test_a_constructed_array_is_like_numpys(interpreted, make):
    ours, theirs = make(ca), make(np)
    assert type(ours) is ca.ndarray
    assert (ours.shape, ours.dtype, ours.flags["F"]) == (theirs.shape, theirs.dtype, theirs.flags["F"])
    assert not ours.any()
    for array in (ours, theirs):
        array.T[...] = np.arange(theirs.size).reshape(theirs.T.shape)
    assert pickle.loads(pickle.dumps(ours)).tolist() == theirs.tolist()


def test_a_jitted_function_may_construct():
    @ca.jit
    def doubled(x):
        result = ca.ndarray(x.shape, dtype=x.dtype)
        result[:] = 2 * x
        return result

    assert [doubled(ca.asarray([value, 1.0])).tolist() for value in (1.0, 2.0, 3.0)] == [[2, 2], [4, 2], [6, 2]]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ca.ndarray([1.5, 2.5]), TypeError, "asarray takes values"),
        (lambda: ca.ndarray(-1), ValueError, "negative"),
        (lambda: ca.ndarray(2, order="X"), ValueError, "order"),
        (lambda: ca.ndarray(2, object), TypeError, "clarray.empty"),
        (lambda: ca.ndarray(1, buffer=bytearray(8)), TypeError, "NumPy's own ndarray"),
        (lambda: ca.ndarray(2, strides=(0,)), TypeError, "NumPy's own ndarray"),
    ],
)
def test_what_the_constructor_refuses(interpreted, call, error, words):
    with pytest.raises(error, match=words):
        call()

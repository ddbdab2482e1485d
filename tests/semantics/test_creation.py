import numpy as np
import pytest
from support import DTYPES, assert_same, check, sample

import clarray as ca

pytestmark = pytest.mark.usefixtures("budgets")


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_survive_the_round_trip(dtype):
    x = sample((70, 150), dtype)
    for host in (x, x.T, x[::-3, 5:], x[0, 0], x[:0], x.tolist()):
        assert_same(ca.asarray(host, dtype), np.asarray(host, dtype))


def test_large_transfers(families):
    x = sample((1500, 1501), "f4")
    with ca.config(memory_limit=None, max_buffer=None):
        assert_same(ca.asarray(x[:, ::-1], "f8"), x[:, ::-1].astype("f8"))
        assert_same(ca.asarray(x)[100:1400], x[100:1400])


def test_constants():
    check(
        lambda xp: [
            xp.zeros((50, 60)),
            xp.ones(3, "i1"),
            xp.full((2, 3), [1, 2, 3]),
            xp.full((), 2j),
            xp.empty(0),
        ]
    )
    check(
        lambda xp, x: [xp.zeros_like(x), xp.full_like(x, 2.5), xp.ones_like(x, "f4", shape=4)],
        sample(5, "i2"),
    )
    check(lambda xp: [xp.eye(50, 60, 3), xp.identity(3, bool), xp.eye(0), xp.eye(2, k=2**70)])


@pytest.mark.parametrize("arguments", [(3000,), (0,), (5, -7, -3), (0.0, 1, 0.001), (1, 2, 0.3, "f4"), (2, 9, 2, "u1")])
def test_arange(arguments):
    check(lambda xp: xp.arange(*arguments))


def test_linspace():
    check(lambda xp: [xp.linspace(0.1, 7, n, n % 2 == 0) for n in (0, 1, 2, 3, 3000)])
    check(lambda xp: [xp.linspace([0, 1], 5, 4, axis=1), xp.linspace(-3, 3, 5, dtype=int)])


def test_asarray_copies_only_when_it_must():
    x = ca.ones(3)
    assert ca.asarray(x) is x
    assert ca.asarray(x, "f8") is x
    copy = ca.array(x)
    copy[0] = 5
    assert x[0] == 1
    with pytest.raises(ValueError, match="avoid copy"):
        ca.asarray(x, "f4", copy=False)


@pytest.mark.parametrize(
    ("error", "words", "action"),
    [
        (ValueError, "too big", lambda: ca.ones((2**32, 2**32))),
        (ValueError, "negative", lambda: ca.zeros(-1)),
        (TypeError, "integer", lambda: ca.zeros(2.5)),
        (ValueError, "inhomogeneous", lambda: ca.asarray([[1], [1, 2]])),
        (ValueError, "could not convert string", lambda: ca.asarray(["a"], float)),
        (TypeError, "not supported for the input types", lambda: ca.sqrt(["a"])),
    ],
)
def test_bad_input_names_its_cause(error, words, action):
    with pytest.raises(error, match=words):
        action()


def test_casts_that_must_keep_values():
    with ca.config(device="numpy"):
        assert_same(ca.asarray([1.5, np.nan]).astype("f2", casting="same_value"), np.array([1.5, np.nan], "f2"))
        for values, target in (([0.5], "i4"), ([-1], "u8"), ([2**53 + 1], "f8")):
            with pytest.raises(ValueError, match="same_value"):
                ca.asarray(values).astype(target, casting="same_value")

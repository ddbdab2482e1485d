"""The keywords and methods of ufuncs."""

import functools

import numpy as np
import pytest
from support import assert_same, check, sample

import clarray as ca


@pytest.fixture(autouse=True)
def interpreter():
    with ca.config(device="numpy"):
        yield


def test_every_numeric_ufunc_is_there():
    for name in np.__all__:
        theirs = getattr(np, name, None) if name in vars(np) else None
        if isinstance(theirs, np.ufunc) and theirs.signature is None and name != "isnat":
            ours = getattr(ca, name)
            assert isinstance(ours, ca.ufunc), name
            assert (ours.__name__, ours.nin, ours.nout) == (theirs.__name__, theirs.nin, theirs.nout)


def test_two_results():
    def body(xp, x, first, second):
        _, whole = xp.modf(x, first)
        xp.divmod(x, 0.3, out=(None, second), where=x > 0)
        return first, second, whole, *xp.frexp(x), *divmod(x, 2), *xp.divmod.outer(x, x)

    check(body, sample(9), sample(9, seed=1), sample(9, seed=2))


def test_types_can_be_chosen():
    check(
        lambda xp, x: [
            xp.add(x, 1, signature="ff->f"),
            xp.add(x, x, signature=(None, None, "c16")),
            xp.multiply(x, 2.5, dtype="i4", casting="unsafe"),
            xp.sqrt(x, dtype="f2", subok=False),
        ],
        np.arange(5),
    )


def test_order_and_ellipsis():
    x = ca.ones((2, 3))
    assert ca.add(x, 1, order="F").flags.fnc
    assert ca.add(x.T, x.T, order="A").flags.fnc
    assert ca.add(x.T, 1, order="C").flags.c_contiguous
    assert [ca.isscalar(ca.add(1, 2, out=out)) for out in (None, ...)] == [True, False]


@pytest.mark.parametrize(
    ("error", "action"),
    [
        (TypeError, lambda xp, x: xp.add(x)),
        (TypeError, lambda xp, x: xp.add(x, x, x, out=x)),
        (TypeError, lambda xp, x: xp.add(x, x, colour=1)),
        (TypeError, lambda xp, x: xp.add(x, x, out=x, where=x)),
        (TypeError, lambda xp, x: xp.add(x, x, dtype="i4")),
        (TypeError, lambda xp, x: xp.add(x, x.astype("f4"), casting="no")),
        (TypeError, lambda xp, x: xp.modf(x, out=x)),
        (TypeError, lambda xp, x: xp.less.reduce(x)),
        (ValueError, lambda xp, x: xp.add(x, x, out=(x, x))),
        (ValueError, lambda xp, x: xp.add(x, x, order="Z")),
        (ValueError, lambda xp, x: xp.sqrt.reduce(x)),
        ((TypeError, ValueError), lambda xp, x: xp.divmod.reduce(x)),  # NumPy 2.6 changed it
        (ValueError, lambda xp, x: xp.subtract.reduce(x, axis=None)),
        (ValueError, lambda xp, x: xp.subtract.reduce(x[:0])),
        (ValueError, lambda xp, x: xp.maximum.reduce(x, where=x > 0)),
        (ValueError, lambda xp, x: xp.add.reduce(x, initial=[1, 2])),
    ],
)
def test_errors_are_numpys(error, action):
    for xp in (np, ca):
        with pytest.raises(error):
            action(xp, xp.ones((2, 2)))


@pytest.mark.parametrize("name", ["subtract", "divide", "power", "arctan2", "remainder", "hypot", "logaddexp"])
def test_reduce_keeps_the_order(name):
    x, ufunc, reduce = abs(sample((4, 5))) + 0.5, getattr(np, name), getattr(ca, name).reduce
    check(lambda xp, x: [getattr(xp, name).reduce(*each) for each in ((x,), (x[:1],), (x, ()))], x, ulps=4)
    # With AVX-512, NumPy's power and arctan2 fold a last axis wrongly, so these are folded step by step.
    assert_same(reduce(x, 1, keepdims=True), functools.reduce(ufunc, x.T)[:, None], ulps=4)
    masked = [functools.reduce(ufunc, row[row > 1], 2.0) for row in x]
    assert_same(reduce(x, 1, initial=2, where=x > 1), np.array(masked), ulps=4)


def test_reduce_of_integers_and_booleans():
    check(
        lambda xp, x: [xp.lcm.reduce(x), xp.gcd.reduce(-x[:1]), xp.divide.reduce(x), xp.equal.reduce(x > 4)],
        np.array([4, 6, 10]),
    )


def test_long_ordered_reductions():
    x = sample((2, 1000), "i4")
    check(lambda xp, x: [xp.subtract.reduce(x, 1), xp.subtract.reduce(x, 1, initial=5, where=x > 0)], x)
    check(lambda xp, x: [xp.divide.reduce(x), xp.divide.reduce(x, initial=3)], 1 + sample((1000, 2)) / 100)
    with pytest.warns(ca.HostFallbackWarning, match="where="):
        assert_same(ca.divide.reduce(ca.full(1000, 2.0), initial=8, where=ca.arange(1000) < 2), np.float64(2))


def test_accumulate_at_and_reduceat():
    def body(xp, x):
        xp.add.at(x, [0, 0, 3], 2)
        return x, xp.maximum.accumulate(x), xp.add.reduceat(x, [0, 2])

    check(body, np.arange(5))


def test_casting_away_an_imaginary_part_warns_at_the_line():
    z = ca.ones(2, complex)
    for action in (lambda: z.astype(float), lambda: z.sum(dtype=float)):
        with pytest.warns(np.exceptions.ComplexWarning) as caught:
            action()
        assert caught[0].filename == __file__

"""`take`, `put`, `nonzero` and their kin."""

import numpy as np
import pytest
from support import assert_same, check, sample

import clarray as ca
from clarray.backends import runtime


def written(function, a, *args, **kwargs):
    function(a, *args, **kwargs)
    return a


# Each is run on a 3 x 4 array of floats.
CALLS = [
    "xp.take(a, [[1, -1], [0, 11]])",
    "xp.take(a, 2, axis=1)",
    "xp.take(a, 5)",
    "xp.take(a[0, 0], [0, 0])",
    "xp.take(a, [], axis=0)",
    "xp.take(a, xp.asarray([True, False]), axis=-1)",
    "xp.take(a, [-7, 9], axis=1, mode='wrap')",
    "xp.take(a, xp.asarray([-7, 9], dtype='int8'), axis=0, mode='clip')",
    "xp.take(a, [1, 0], 0, out=xp.zeros((2, 4)))",
    "written(xp.put, a.T, [0, -1, 5, 5, 7], [1, 2])",
    "written(xp.put, a, [[20, -30]], 4, mode='clip')",
    "written(xp.put, a, 20, [4, 5], mode='wrap')",
    "written(xp.put, a, [1], [])",
    "xp.take_along_axis(a, xp.asarray([[3, 0], [-1, 1], [2, 2]]), 1)",
    "xp.take_along_axis(a, np.array([[2], [0]]), 0)",
    "xp.take_along_axis(a[:1], np.array([[2], [0]]), 1)",
    "xp.take_along_axis(a, np.array([7, 0]), None)",
    "written(xp.put_along_axis, a, xp.asarray([[1, 1], [0, 3], [2, 2]]), [5, 6], 1)",
    "written(xp.put_along_axis, a, np.array([[2], [0]]), 9, 0)",
    "written(xp.put_along_axis, a[:1], np.array([[2], [2]]), [[1], [2]], 1)",
    "xp.nonzero(a.T > 0)",
    "xp.nonzero((a * 1j).reshape(2, 3, 2))",
    "xp.nonzero(a[:0])",
    "xp.where(a > 0)",
    "xp.flatnonzero([0, np.nan, 2])",
    "xp.argwhere(a > 0)",
    "xp.argwhere(a > 9)",
    "xp.argwhere(a[0, 0])",
    "xp.compress([0, 1, 1], a, axis=1)",
    "xp.compress([True, False, True, False, False], a, axis=0)",
    "xp.compress(a[0] > 0, a)",
    "xp.extract(a > 0, a.T)",
    "xp.choose([0, 2, 1, 0], a)",
    "xp.choose(a > 0, [1, a.astype('f4')])",
    "xp.choose([[-1], [5], [1]], [a, 2, a[0]], mode='wrap')",
    "xp.choose([-1, 5], [7], mode='clip')",
    "xp.select([a > 0.5, a > 0], [a, 2], default=-1)",
    "xp.select([a[0] > 0], [a.astype('f4')])",
    "written(xp.place, a.T, a.T > 0, [1, 2, 3])",
    "written(xp.place, a, a > 0, 5)",
    "written(xp.place, a, a > 9, [])",
    "written(xp.putmask, a, a > 0, [1, 2, 3, 4, 5])",
    "written(xp.putmask, a, a.ravel() > 0, a * 2)",
    "written(xp.putmask, a, a > 0, 0)",
    "written(xp.copyto, a, [1, 2, 3, 4], where=a > 0)",
    "written(xp.copyto, a.astype('u1'), 3)",
    "written(xp.copyto, a.astype('i4'), a[None] * 9, casting='unsafe', where=[True, False, True, True])",
    "xp.unravel_index([[22, 41], [0, 5]], (7, 2, 3))",
    "xp.unravel_index(xp.asarray(22), (7, 6), order='F')",
    "xp.ravel_multi_index(xp.asarray([[3, 6, 6], [4, 5, 1]]), (7, 6))",
    "xp.ravel_multi_index(([[3], [9]], [-4, 5]), (4, 4), mode=('clip', 'wrap'), order='F')",
    "xp.ix_([0, 2], [True, False, True], [])",
    "a[xp.ix_(a[:, 0] > 0, xp.asarray([3, 1]))]",
]

MISTAKES = [
    "xp.take(a, [12])",
    "xp.take(a, xp.asarray([1.0]))",
    "xp.take(a, [0], axis=2)",
    "xp.take(a, [0], mode='other')",
    "xp.take(a[:0], [0], axis=0, mode='wrap')",
    "xp.put(a, [12], 1)",
    "xp.put([1], [0], 1)",
    "xp.take_along_axis(a, xp.asarray([0]), 0)",
    "xp.take_along_axis(a, a, 0)",
    "xp.take_along_axis(a, xp.asarray([[0, 0]]), 0)",
    "xp.take_along_axis(a, xp.asarray([[3]]), 0)",
    "xp.put_along_axis(a, xp.asarray([[0]]), [1, 2], 0)",
    "xp.nonzero(a[0, 0])",
    "xp.where(a, 1)",
    "xp.compress([0, 0, 0, 1], a, axis=0)",
    "xp.compress(a, a)",
    "xp.choose([-1], [1, 2])",
    "xp.choose(a, [1, 2])",
    "xp.select([a], [a])",
    "xp.select([a > 0], [])",
    "xp.place(a, a > 0, [])",
    "xp.putmask(a, a[0] > 0, 1)",
    "xp.putmask(a.astype(int), a > 0, a)",
    "xp.copyto(a.astype(int), a)",
    "xp.copyto(a.astype(int), 1.5)",
    "xp.copyto(a.astype('u1'), 300)",
    "xp.copyto(a, 1, where=a)",
    "xp.copyto(a[0], a)",
    "xp.unravel_index([-1], (3, 4))",
    "xp.unravel_index([1.0], (3, 4))",
    "xp.ravel_multi_index(([3], [0]), (3, 4))",
    "xp.ravel_multi_index(([0],), (3, 4))",
    "xp.ix_(a)",
]


def run(code, xp, a):
    return eval(code, {"xp": xp, "np": np, "a": a, "written": written})


@pytest.mark.parametrize("code", CALLS)
def test_calls(interpreted, code):
    check(lambda xp, a: run(code, xp, a), sample((3, 4), "float64"))


@pytest.mark.parametrize("code", MISTAKES)
def test_mistakes_raise_what_numpy_raises(interpreted, code):
    with pytest.raises((IndexError, OverflowError, TypeError, ValueError)) as expected:
        run(code, np, sample((3, 4)))
    with pytest.raises(expected.type):
        run(code, ca, ca.asarray(sample((3, 4))))


def test_along_an_axis_on_the_device(families, budgets, rng):
    across, down = rng.integers(0, 50, (60, 70)), rng.integers(-60, 60, (80, 50))

    def body(xp, a, values):
        picked = [xp.take_along_axis(a, across, 1), xp.take_along_axis(a, down, 0)]
        xp.put_along_axis(a, down, values, 0)
        return [*picked, a]

    check(body, sample((60, 50), "int64"), sample((80, 50), "int64", 1))


@pytest.mark.thorough
def test_compositions_on_the_device(budgets):
    def body(xp, a):
        found = [*xp.nonzero(a > 0), xp.argwhere(a > 1), xp.extract(a > 0, a), xp.take(a, [70, -90], 1, mode="wrap")]
        xp.place(a, a > 0, [1, 2, 3])
        xp.put(a, np.arange(0, 3000, 2), [4, 5])
        return [*found, a]

    check(body, sample((60, 50)))


@pytest.mark.parametrize("method", ["sum", "mean"])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("key", [lambda x: x[:, 0, 0] > 0, lambda x: (slice(None), x[0] > 0), lambda x: x[..., 0] > 0])
def test_reducing_a_selection(interpreted, method, axis, key):
    host = sample((9, 5, 4), "float64")
    array = ca.asarray(host)
    assert_same(getattr(array[key(array)] * 2, method)(axis), getattr(host[key(host)] * 2, method)(axis), ulps=64)


def test_a_mask_is_counted_once_and_a_sum_needs_no_count():
    x = ca.asarray(sample(100))
    mask = x > 0
    with ca.profile() as profile:
        total, kept = x[mask].sum(), ca.sum(x[mask], 0, keepdims=True)
    assert profile.launches == 0
    assert mask.any()
    with ca.profile() as profile:
        mean = ca.mean(x[mask])
    assert profile.launches == 0
    assert kept.shape == (1,)
    assert_same([total, mean], [sample(100)[sample(100) > 0].sum(), sample(100)[sample(100) > 0].mean()], ulps=16)
    with pytest.warns(RuntimeWarning, match="empty slice"):
        assert np.isnan(float(x[x > 99].mean()))


@pytest.mark.parametrize("dtype", ["f8", "f2", "i1", "?"])
@pytest.mark.parametrize(
    "reduction",
    ["s.sum()", "s.prod()", "s.any()", "s.all()", "s.sum(0, 'f4', keepdims=True)", "xp.logical_xor.reduce(s)"],
)
@pytest.mark.parametrize("kept", [[1, 0, 1, 1], [0, 0, 0, 0]])
def test_no_reduction_with_an_identity_counts_a_selection(interpreted, monkeypatch, dtype, reduction, kept):
    values, mask = np.array([[3, 2], [0, 9], [5, 0], [100, 1]], dtype), np.array(kept, bool)
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "fetch", lambda node: pytest.fail("the mask was counted"))
        result = eval(reduction, {"xp": ca, "s": ca.asarray(values)[ca.asarray(kept) > 0]})
    np.testing.assert_array_equal(np.asarray(result), eval(reduction, {"xp": np, "s": values[mask]}), strict=True)


def test_the_maximum_of_an_empty_selection_is_an_error(interpreted):
    a = ca.asarray([1.0, 2.0])
    with pytest.raises(ValueError, match="no identity"):
        a[a > 5].max()

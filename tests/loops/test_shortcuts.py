"""Quicker forms of compiled code at the edges of where they hold, and the part that stays in Python."""

import numpy as np
import pytest

import clarray as ca

EDGES = [-np.inf, -2.5, -1e-7, -0.0, 0.0, 1e-7, 2.5, np.inf, np.nan, -np.nan]


@ca.njit
def extremes(rows):
    found = np.empty((4, len(rows)), rows.dtype)
    for k in range(len(rows)):
        found[0, k], found[1, k] = rows[k].max(), rows[k].min()
        found[2, k], found[3, k] = rows[k].argmax(), rows[k].argmin()
    return found


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("device", [None, "numpy"])
def test_extremes_of_floats_of_every_sign_and_kind(dtype, device):
    rows = np.array([[a] * 7 + [b] + [a] * 11 for a in EDGES for b in EDGES], dtype)
    with ca.config(**({"device": device} if device else {})):
        found = extremes(rows)
    np.testing.assert_array_equal(found, [rows.max(1), rows.min(1), rows.argmax(1), rows.argmin(1)])


def test_sorts_and_searches_put_nans_last():
    @ca.njit
    def ordered(a):
        b = np.sort(a)
        return b, np.argsort(a), np.searchsorted(b, a), np.searchsorted(b, a, side="right")

    a = np.random.default_rng(0).choice(EDGES, 70)
    b = np.sort(a)
    expected = b, np.argsort(a, kind="stable"), np.searchsorted(b, a), np.searchsorted(b, a, side="right")
    for pair in zip(ordered(a), expected, strict=True):
        np.testing.assert_array_equal(*pair)


def test_a_narrow_counter_wraps_once_its_loop_is_long(interpreted):
    @ca.njit(locals={"i": np.uint8})
    def total(a):
        result = 0
        for i in range(len(a)):
            result += a[i]
        return result

    for n in (5, 256, 257, 600, 7):
        assert total(np.arange(n)) == (np.arange(n) % 256).sum()


@ca.njit
def first_frequency(a, depth):
    return np.fft.fft(a)[0] if depth == 0 else first_frequency(a, depth - 1)


def test_a_function_that_stays_in_python_may_call_itself(interpreted):
    assert first_frequency(np.ones(4), 2) == 4


def test_steps_of_few_iterations_in_a_loop_sum_and_fail_as_others_do():
    def swing(x, at):
        most = 0.0
        for _ in range(len(at)):
            total = 1.0
            for i in range(len(x)):
                x[i] = 0.5 * x[i] + i
                total += x[i] * at[at[i]]
            most = max(most, total)
        return most

    compiled = ca.njit(swing)
    for n in (0, 1, 8, 9, 20):
        x, given, at = np.ones(n), np.ones(n), np.arange(20)[::-1].copy()
        assert compiled(given, at) == swing(x, at)
        np.testing.assert_array_equal(given, x)
    with pytest.raises(IndexError, match="index 20"):
        compiled(np.ones(3), np.arange(1, 21)[::-1].copy())


def test_updates_outside_kernels_are_pythons(interpreted):
    def updated(a):
        def bump():
            a[0] += 1
            return 5

        np.fft.fft(a)
        a[0] += bump()
        total = alias = np.zeros(())
        alias += 1
        return a[0], float(total)

    assert ca.njit(updated)(np.ones(2)) == updated(np.ones(2)) == (6, 1)

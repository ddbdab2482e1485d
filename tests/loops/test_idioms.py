"""Ways of writing that Numba's users have, each against plain Python."""

import cmath
import math

import numpy as np
import pytest
from loop_support import check, interpreting

import clarray as ca

OFFSETS = [(-1, 0), (1, 0), (0, -1), (0, 1), (1, 1)]
IDIOMS = []


def idiom(function):
    IDIOMS.append(function)
    return function


def clamp(x, low=0.2, high=None):
    if high is None:
        return max(x, low)
    return min(max(x, low), high)


def advanced(u):
    new = u.copy()
    new[1:-1] = 0.5 * (u[2:] + u[:-2])
    return new


@idiom
def optional_arguments(a, v):
    return clamp(v[0]), clamp(v[1], high=0.25), clamp(v[2], 0.0, 1)


@idiom
def new_array_each_turn(a, v):
    older = v
    for _ in range(4):
        older, v = v, advanced(v) - 0.1 * older
    return older, v


@idiom
def growing_array(a, v):
    out = np.empty(0)
    for x in v:
        out = np.append(out, x * len(out))
    return out


@idiom
def nested_function_and_lambda(a, v):
    scale = 2.0

    def bump(i):
        v[i] += scale

    for i in range(len(v) - 1, -1, -2):
        bump(i)
    return (lambda x: x * scale)(v[-1])


@idiom
def flat_indices(a, v):
    n, m = a.shape
    flat, total = a.ravel(), 0
    for i in range(n):
        for j in range(m):
            flat[i * m + j] += i
            total += flat[j * n + i] > 1
    return total


@idiom
def global_table(a, v):
    total = 0.0
    for di, dj in OFFSETS:
        total += a[2 + di, 2 + dj]
    return total


@idiom
def search_with_else(a, v):
    for i in range(len(v)):
        if v[i] > 2:
            break
    else:
        i = -1
    k = 0
    while k < len(v) and v[k] > 0.1:
        k += 1
    return i, k


@idiom
def best_and_its_place(a, v):
    best, place = np.inf, (-1, -1)
    for (i, j), x in np.ndenumerate(a):
        if x < best:
            best, place = x, (i, j)
    return best, place, a[place]


@idiom
def hashing(a, v):
    h = np.uint64(14695981039346656037)
    for x in (v * 255).astype(np.uint8):
        h = (h ^ np.uint64(x)) * np.uint64(1099511628211)
    return int(h >> np.uint64(40)), int(h % np.uint64(97))


@idiom
def swapped_rows_and_shifts(a, v):
    a[[0, 2]] = a[[2, 0]]
    a[1], a[3] = a[3].copy(), a[1].copy()
    v[1:] += v[:-1]
    v[:] = v[::-1]
    a[:] = a.T
    a[a < 0.3] *= -1
    a -= a[0]


@idiom
def slices_that_data_decide(a, v):
    out = np.zeros(len(v))
    for i in range(len(v)):
        low, high = int(v[i] * 9) - 4, int(a[0, i] * 12) - 3
        out[i] = (
            v[low:high].sum() + v[max(0, i - 1) : i + 2].mean() + len(v[high:low:-2]) + len(range(low, high, i - 7))
        )
        out[low:high] += a[1, low:high]
    return out


@idiom
def a_value_that_a_later_call_changes(a, v):
    doubled = v * 2
    v[0] = 7
    tripled = v * 3
    v += 1
    return doubled + tripled, v * 2 + first_cleared(v)


def first_cleared(v):
    v[0] = 0
    return 1


@idiom
def complex_numbers(a, v):
    z = np.zeros(len(v), np.complex128)
    for k in range(len(v)):
        z[k] = np.sum(v * np.exp(-2j * math.pi * k * np.arange(len(v)) / len(v)))
    return z, np.abs(z), z.real, z[1].conjugate() / z[2]


@idiom
def a_queue_that_grows(a, v):
    queue, seen = [1], [False] * 40
    for n in queue:
        for following in (2 * n, n + 7):
            if following < 40 and not seen[following]:
                seen[following] = True
                queue.append(following)
    return queue, np.array(queue).max()


@idiom
def views_of_arguments(a, v):
    row = a[1] if v[0] > 0.5 else v
    row[0] = 5
    return a, a[1:, ::-2], row


@idiom
def seidel_sweeps(a, v):
    for _ in range(2):
        for i in range(1, len(a) - 1):
            for j in range(1, len(a) - 1):
                a[i, j] = (a[i - 1, j + 1] + a[i, j - 1] + a[i + 1, j - 1] + a[i + 1, j]) / 4


@idiom
def columns_in_turn(a, v):
    out = np.empty_like(a)
    for i in range(len(a)):
        row = a[i] @ a
        out[i] = row / row.sum()
        for k in range(1, len(a)):
            out[i, :] += out[i, :] * v[k]
    return out


@idiom
def identity_of_arrays(a, v):
    other = v.copy()
    u, w = v, other
    for _ in range(len(v) - 1):
        u, w = w, u
    return u is v, u is other, w is v, v[1:] is v, len(v[:1]) is True


@idiom
def defaults_are_bound_at_the_definition(a, v):
    scale = 1.0

    def scaled(x, scale=scale):
        return x * scale

    scale = 5.0
    return sum([scaled(x) + scale for x in v])


def bumped(v):
    v[0] += 1
    return v[0]


@idiom
def operands_before_a_call_that_writes(a, v):
    for _ in range(2):
        v[np.arange(2)] += bumped(v)
    return v * 1 == bumped(v), (v * 1).dot(v * 0 + bumped(v)), np.vstack((v * 1, v * 2)) + bumped(v)


@idiom
def builtin_extremes_pass_over_nans(a, v):
    v[2] = np.nan
    return max(v), min(v), max(v[2:]), max([x * 2 for x in v])


@idiom
def positions_of_extremes(a, v):
    a[0, 0] = a[1, 2] = a[1, 4] = np.nan
    a[2], a[3, 1::2] = 0.5, 7
    return np.array([(np.argmax(row), row.argmin(), (row > 0.6).argmax()) for row in a])


@idiom
def infinite_samples(a, v):
    for k in range(3):
        v[k] = k / 2
    return np.interp(np.linspace(0, 1, 5), v[:3], np.array([0, np.inf, 1])), np.interp(0.2, v[:2], np.full(2, np.inf))


@idiom
def several_selections_by_one_mask(a, v):
    keep, where = v > 0.2, np.arange(len(v))
    first, places = v[keep], where[keep]
    keep[0] = not keep[0]
    for k in range(2):
        a[k, where[keep]] = v[keep]
        keep[k + 1] = not keep[k + 1]
    return first, places, where[keep]


@idiom
def products_in_blocks(a, v):
    wide = np.hstack((a, a[::-1]))[:, 1:]
    for _ in range(2):
        a[:] = (a @ wide)[:, -len(a) :]
    return a[:3] @ wide, wide.T @ wide.T.copy().T, a[:0] @ wide, a[:, :0] @ wide[:0]


@idiom
def long_sorts_with_ties_and_nans(a, v):
    keys = np.floor(np.concatenate((a.ravel(), a.ravel(), v))[3:] * 9)
    for k in range(0, len(keys), 11):
        keys[k] = np.nan
    return np.sort(keys), np.argsort(keys, kind="stable"), np.partition(keys, 40)[40], keys[np.argpartition(keys, 9)[9]]


@idiom
def flips_and_polar_forms(a, v):
    for k in range(len(v)):
        v[k] = cmath.rect(*cmath.polar(complex(v[k], -a[k, 0]))).imag
    return np.fliplr(a) - np.flipud(a)


@pytest.mark.parametrize("mapping", ["cpu", "gpu"])
@pytest.mark.parametrize("function", IDIOMS)
def test_idiom(function, mapping):
    wrap = ca.asarray if mapping == "gpu" else np.asarray  # on which a function without loops stays in the graph
    with interpreting(mapping), np.errstate(over="ignore"):
        compiled = check(function, lambda rng, n: (rng.random((n, n)), rng.random(n)), size=6, wrap=wrap)
    assert "_in_python" not in vars(compiled.compiled) or (wrap is ca.asarray and not compiled.compiled.has_loops)

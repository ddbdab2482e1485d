"""The rewrites that suit loops to a GPU: that each keeps a program's meaning, and that a large card is given it."""

import dataclasses
from contextlib import nullcontext

import numpy as np
import pytest
from loop_support import check, interpreting, sharing_everything

import clarray as ca
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.kernels.loops import source
from clarray.backends.runtime import selection


def shortest_paths(d):
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])


def shortest_paths_by_rows(d):
    for k in range(len(d)):
        for i in range(len(d)):
            d[i, :] = np.minimum(d[i, :], d[i, k] + d[k, :])


def columns(a):
    c = np.zeros((len(a), len(a), 5))
    for k in range(1, 5):
        weight = a * k
        damping = 1 / (2 + weight * weight)
        c[:, :, k] = (c[:, :, k - 1] + weight) * damping
    return c


def shifted_statements(a):
    for _ in range(2):
        b = a * 2
        a[1:] = b[:-1] + 1
        a[:, 0] = a[:, -1]
        a[0] += b.sum(axis=1)


def softmax_rows(a):
    for i in range(len(a)):
        e = np.exp(a[i] - a[i].max())
        a[i] = e / e.sum()


def batch_of_rods(a):
    new = a.copy()
    for i in range(len(a)):
        for _ in range(3):
            new[i, 1:-1] = a[i, :-2] - a[i, 2:]
            a[i] = new[i]


def totals_by_row(a):
    total = 0.0
    for i in range(len(a)):
        if a[i, 0] > -1:
            total += 1
        row = 0.0
        for j in range(i):
            row += a[i, j]
        for j in range(len(a)):
            a[i, j] -= row
        total += row * row
    return total


def appended(a):
    flat, n = a.ravel(), 0
    out = np.zeros(a.size)
    for i in range(len(flat)):
        if flat[i] > 0:
            out[n] = flat[i]
            n += 1
    return out, n


def appended_from_the_end(a):
    out, n = np.zeros(len(a)), -len(a)
    for i in range(a.size):
        if n < len(a) - 1:
            out[n] = i
        n += i % 2
    return out, n


def escape_times(a):
    z, where, times = a.ravel().copy(), np.arange(a.size), np.zeros(a.size, np.int64)
    for turn in range(4):
        z = z * z - 0.5
        is_out = z > 1
        times[where[is_out]] = turn + 1
        z, where = z[~is_out], where[~is_out]
    return times


def survivors(a):
    z, c, where = a.ravel().copy(), a.ravel() / 4, np.arange(a.size)
    for _ in range(3):
        z = z * z + c
        stays = z < 2
        z, c, where = z[stays], c[stays], where[stays]
    return z, where


def scattered(a):
    flat, out = a.ravel(), np.zeros(a.size)
    for i in range(len(flat)):
        out[int(abs(flat[i]) * 3) % len(out)] = flat[i]
    return out


def counted(a):
    counts = np.zeros(a.size, np.int64)
    for i in range(len(a)):
        for j in range(len(a)):
            counts[int(abs(a[i, j]) * 3) % len(counts)] += (j - 2) * 3_000_000_000
    return counts


def one_layer(a):
    layers = np.zeros((1, len(a)))
    for _ in range(3):
        for k in range(1):
            for j in range(len(a)):
                layers[k, j] = a[k, -1 - j] + 1
            for j in range(len(a)):
                a[k, j] = 2 * layers[k, j]


def sheared(a):
    for i in range(len(a) // 2):
        for j in range(len(a) // 2):
            a[i, i + j] = a[j, 1 + j] + 1


def sums_into_a_growing_view(a):
    sums = np.zeros(2 * len(a))
    for i in range(len(a)):
        sums[: 2 * i + 2].reshape(-1, 2)[i // 2, 1] += a[i, 0]
    return sums


def pooled(a):
    out = np.zeros((len(a), len(a)))
    for i in range(len(a)):
        for j in range(len(a)):
            out[i // 2, j // 2] += a[i, j]
    return out


def splatted(a):
    out = np.zeros_like(a)
    for i in range(a.shape[0] - 2):
        for j in range(a.shape[1] - 2):
            out[i : i + 3, j : j + 3] += a[i, j]
    return out


# With the most steps that each may have on a large card.
PROGRAMS = {
    shortest_paths: 1,
    shortest_paths_by_rows: 2,
    columns: 2,
    shifted_statements: 6,
    softmax_rows: 5,
    batch_of_rods: 3,
    totals_by_row: 3,
    appended: 4,
    escape_times: 25,
    survivors: 8,
    scattered: 4,
    counted: 2,
}


def square(rng, n):
    return (rng.standard_normal((n, n)),)


@pytest.mark.parametrize("function", [*PROGRAMS, appended_from_the_end, one_layer])
def test_each_way_keeps_the_meaning(function):
    for seed in range(3):
        with interpreting("gpu", seed):
            check(function, square, size=(5, 4, 2)[seed])


def described_as(**traits):
    device = selection.current_backend().device
    return OpenCLBackend(device.handle, dataclasses.replace(device.traits, kind="gpu", has_double=True, **traits))


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_large_card_shares_the_work_in_few_steps(function):
    card = described_as(compute_units=132, max_group=1024, compute_capability=(9, 0), memory=2**36, max_buffer=2**34)
    region = ca.njit(function).compiled.prepared().whole
    _, way = region.way_for(region.arguments_for([np.empty((1000, 1000))]), card)
    assert not way.is_serial
    assert way.plan.groups >= 132
    assert len(way.plan.kernel.outline.steps) <= PROGRAMS[function]


@pytest.mark.parametrize("function", [sheared, sums_into_a_growing_view, pooled, splatted])
def test_no_way_lets_iterations_race(function):
    for seed in range(4):
        with interpreting("gpu", seed):
            check(function, square, size=8)


def binned(a):
    counts, sums, peaks, last = np.zeros(8, np.int64), np.zeros((len(a), 8)), np.zeros(8), np.zeros(8)
    for i in range(len(a)):
        for j in range(len(a)):
            counts[int(a[i, j])] += 1
    for i in range(len(a)):
        for j in range(len(a)):
            sums[i // 64, int(a[i, j])] += j
            peaks[j % 8] = max(peaks[j % 8], a[i, j] * i)
    for i in range(len(a)):
        last[int(a[i, 0])] = i
    return counts, sums, peaks, last


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("function", "shape", "way"),
    [(pooled, (13, 13), 1), (pooled, (400, 400), None), (splatted, (6, 600), None), (binned, (400, 400), None)],
)
def test_no_update_is_lost_on_the_device(function, shape, way, monkeypatch):
    """By a seeded way, or the quickest. The sums are of whole numbers, and so exact in any order."""
    monkeypatch.setattr("clarray._loops.regions.cpu_beside", lambda _: None)
    with nullcontext() if way is None else sharing_everything(way):
        check(function, lambda rng, _: (rng.integers(0, 8, shape).astype(float),))


def test_an_array_that_shrinks_is_judged_by_its_first_length():
    def thinned(x, turns):
        for _ in range(turns):
            x = x[x < 9] * 1.1
        return len(x)

    card = described_as(compute_units=132, max_group=1024, compute_capability=(9, 0), memory=2**36, max_buffer=2**34)
    region = ca.njit(thinned).compiled.prepared().whole
    ways = [region.way_for(region.arguments_for([np.empty(size), 80]), card)[1] for size in (100, 10**6)]
    assert [way.is_serial for way in ways] == [True, False]


@pytest.mark.thorough
@pytest.mark.parametrize("function", [shortest_paths_by_rows, totals_by_row])
def test_groups_that_stay_for_the_whole_launch(function, monkeypatch):
    """A CPU's threads stand in for compute units."""
    traits = selection.current_backend().device.traits
    if traits.is_cpu:
        if traits.compute_units < 2 or "Portable" not in traits.platform:
            pytest.skip("two groups must run at once")
        monkeypatch.setattr(source, "_NVIDIA", "#define FENCE __sync_synchronize()\n#define TRAP break\n")
        card, choose = described_as(max_group=4, compute_units=2, compute_capability=(7, 0)), selection.backend_for
        card.device.compiler.flags.append("-cl-opt-disable")
        monkeypatch.setattr(selection, "backend_for", lambda choice: choose(choice) if choice else card)
    with sharing_everything():
        check(function, square, size=4)

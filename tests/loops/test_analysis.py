"""Loops that the dependence tests, the prover and the word of `prange` must not get wrong."""

import numpy as np
import pytest
from loop_support import check, interpreting, sharing_everything

import clarray as ca
from clarray import prange
from clarray.ops.loops.tree import Check, CheckIndex, For, contains, walk


def arguments(rng, n):
    return rng.random((n, n)), rng.random(n), np.sort(rng.integers(0, n, n)).astype(np.int32)


def outer_loop(compiled):
    ((variant,),) = compiled.compiled.whole.variants.values()
    return next(each for each in walk(variant.program.body) if isinstance(each, For) and each.kind != "array")


def counts_of_a_size_that_data_decide(a, v, k):
    counts = np.zeros(k.max() + 1)
    for i in prange(len(k)):
        counts[k[i]] += v[i]
    return counts


def complex_total(a, v, k):
    total = np.zeros(len(v), np.complex128)
    for i in prange(len(k)):
        total += a[i] * 1j
    return total


def narrow_counts(a, v, k):
    counts = np.zeros(len(v), np.uint8)
    for i in prange(len(k)):
        counts[k[i]] += 1
    return counts


def sums_that_wrap_early(a, v, k):
    total = np.zeros(2, np.int64)
    for i in prange(60):
        total[0] = np.uint8((total[0] + 100 + i) & 255)
        total[1] = np.int32(total[1] + i)
    return total


def shared_scratch(a, v, k):
    scratch = np.empty(len(v))
    for i in prange(len(v)):
        scratch[:] = a[i] * 2
        v[i] = scratch.sum()


def segments(a, v, k):
    for i in prange(len(k) - 1):
        for j in range(k[i], k[i + 1]):
            v[j] *= a[i, 0]


@pytest.mark.parametrize("mapping", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("function", "way"),
    [
        (counts_of_a_size_that_data_decide, "copies"),
        (complex_total, "copies"),
        (narrow_counts, "copies"),
        (sums_that_wrap_early, "serial"),
        (shared_scratch, "serial"),
        (segments, "trusted"),
    ],
)
def test_prange_never_shares_an_array_that_all_iterations_update(function, way, mapping):
    with interpreting(mapping):
        loop = outer_loop(check(function, arguments, parallel=True))
    assert way == ("copies" if loop.verdict.array_reductions else "trusted" if loop.is_parallel else "serial")


@pytest.mark.thorough
@pytest.mark.parametrize("function", [counts_of_a_size_that_data_decide, complex_total])
def test_array_reductions_on_the_device(function, families):
    with sharing_everything():
        check(function, arguments, size=40, parallel=True)


def test_extremes_and_sums_over_rows():
    def reduced(a, v, k):
        a[2, 3] = np.nan
        return a.max(), a[:2].min(), a.max(axis=1), a.min(axis=0), a[:3].sum(axis=0), v @ a

    with interpreting("cpu"):
        check(reduced, arguments)


def rows(u, new, n, m):
    for i in range(1, n - 1):
        for j in range(1, m - 1):
            new[i * m + j] += u[i * m + j - m] + u[(i + 1) * m + j + 1]


def planes(u, new, n, m):
    for i in range(n):
        for j in range(2):
            for k in range(m // 2):
                new[(i * 2 + j) * (m // 2) + k] += u[k]


def spilling(u, new, n, m):
    for i in range(n - 1):
        for j in range(m + 1):
            new[i * m + j] = new[i * m + j] * 2 + i


def from_the_row_above(u, new, n, m):
    for i in range(1, n):
        for j in range(m):
            new[i * m + j] += new[i * m + j - m]


@pytest.mark.parametrize("mapping", ["cpu", "gpu"])
@pytest.mark.parametrize("function", [rows, planes, spilling, from_the_row_above])
def test_flat_subscripts_count_as_rows_and_columns(function, mapping):
    with interpreting(mapping):
        compiled = check(function, lambda rng, n: (rng.random(6 * n), rng.random(6 * n), n, 6))
        loop = outer_loop(compiled)
        assert loop.is_parallel == (function in (rows, planes)) and not contains(loop.body, Check, CheckIndex)
        with pytest.raises(IndexError):
            compiled(np.ones(20), np.ones(20), 9, 6)


def through_flat(a, v, k):
    for i in range(3):
        a.T.flat[2 * i + 1] = v[i]
        a[::2].flat[-i] += 1
    return [x * 2 for x in a[:2, :2].flat]


def through_components(a, v, k):
    z = v + 1j
    for i in range(3):
        z.real[i] = i
        np.imag(z)[i] += 2
    z.imag[1:] += z.real[:-1]
    return z


def through_a_named_component(a, v, k):
    z = v + 1j
    real, imag = z.real, z.imag
    for i in range(3):
        real[i] = i
        z[i] += 2j
    return z, imag.sum()


def an_index_that_is_also_a_bound(a, v, k):
    j, total = k[0] - 20, 0.0
    total += v[j:1].sum()
    if -len(v) <= j < len(v):
        total += v[j]
    return total + len(v[j::-1])


def masks_beside_indices(a, v, k):
    for i in range(3):
        a[k == i, 1] = a[:, k > i].sum()
        a[k < i] = v


def statistics(a, v, k):
    a[0, 0] = np.nan
    both = np.convolve(v, a[1, :4]), np.convolve(a[1, :4], v, "same"), np.convolve(v, k, "valid")
    spread = np.percentile(v, 30), np.quantile(k, v), np.nanstd(a), np.nanmedian(a), np.average(v, weights=k)
    return both, spread, np.unique(k), np.atleast_2d(v), np.fix(-9 * v), v[slice(1, 3)]


@pytest.mark.parametrize(
    "function",
    [
        through_flat,
        through_components,
        through_a_named_component,
        an_index_that_is_also_a_bound,
        masks_beside_indices,
        statistics,
    ],
)
def test_reads_and_writes_reach_the_array(function):
    with interpreting("cpu"):
        compiled = check(function, arguments)
    assert ("_in_python" in vars(compiled.compiled)) == (function is through_a_named_component)


def test_an_array_reduction_makes_no_copy_of_an_array_beyond_the_budget(families):
    def spread(a):
        for i in prange(len(a) - 1):
            a[i, 0] += 1
            a[i + 1, 0] += 2

    with sharing_everything(), ca.config(memory_limit="256KiB"):
        check(spread, lambda rng, n: (rng.random((n, 40)),), size=1000, wrap=ca.asarray, parallel=True)


def test_a_while_loop_over_an_array_beyond_the_budget_is_refused_rather_than_crawling():
    @ca.njit
    def first_positive(a):
        i = 0
        while i < len(a) and a[i, 0] <= 0:
            i += 1
        return i

    with ca.config(memory_limit="256KiB"), pytest.raises(MemoryError, match="first axis"):
        first_positive(ca.asarray(np.zeros((1000, 40))))

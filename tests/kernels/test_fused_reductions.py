"""Reductions with work before, after and beside them."""

import numpy as np
import pytest
from support import assert_same, check, quick, sample

import clarray as ca
from clarray.backends.opencl.kernels.reduce import joining


def softmax(xp, x, axis=-1):
    e = xp.exp(x - x.max(axis, keepdims=True))
    return [e / e.sum(axis, keepdims=True)]


def layer_norm(xp, x, axis=-1):
    return [(x - x.mean(axis, keepdims=True)) / xp.sqrt(x.var(axis, keepdims=True) + 1e-5) * x[0] + x[-1]]


def extremes(xp, x, axis=-1):
    return [x.min(axis), x.max(axis)]


def spread(xp, x, axis=-1):
    return [(x - x.mean(axis, keepdims=True)).std(axis)]


def update_and_norm(xp, x, axis=-1):
    r = x[::-1] - 2 * x
    return [r, xp.sqrt((r * r).sum(axis))]


PROGRAMS = [softmax, layer_norm, extremes, spread, update_and_norm]


def steps_of(*arrays):
    return sum(kind != "input" for _, kind in ca.explain(*arrays).to_networkx().nodes(data="kind"))


def launches_of(*arrays):
    with ca.profile() as profile:
        ca.evaluate(*arrays)
    return profile.launches


@pytest.mark.parametrize("program", PROGRAMS)
def test_rows_take_one_launch(families, program):
    host = sample((75, 1001), "f4")
    results = program(ca, ca.asarray(host))
    assert (steps_of(*results), launches_of(*results)) == (1, 1)
    assert_same(results, program(np, host), ulps=32, scale=1)


@pytest.mark.parametrize("program", quick([softmax, layer_norm], softmax))
@pytest.mark.parametrize("axis", quick([1, 0, None], 1))
def test_rows_of_any_length(families, budgets, program, axis):
    for shape in [(3, 5), (7001, 10), (1100, 64), (17, 4097), (5, 16384), (2, 40_000)]:
        host = sample(shape, "f4")
        expected = program(np, host.astype("f8"), axis)[0].astype("f4")
        assert_same(program(ca, ca.asarray(host), axis)[0], expected, ulps=4096 if axis == 0 else 64, scale=1)


@pytest.mark.thorough
@pytest.mark.parametrize("axes", [(1, 2), (0, 2), (0, 1), 1])
def test_several_axes_and_types(families, axes):
    def body(xp, x):
        x = x.transpose(0, 2, 1)[:, ::-1]
        return [x * x.sum(axes, keepdims=True) - x.max(axes, keepdims=True), (x > 0).any(axes), x.min(axes) * 2]

    check(body, sample((14, 33, 20), "i8"))


def test_steps_with_a_reduction():
    x = ca.asarray(sample((4, 20_000)))
    assert steps_of(x.mean()) == steps_of(x.min(), x.max()) == steps_of(ca.ptp(x, 0)) == 1
    assert steps_of(x[:, :99].argmax(1)) == steps_of(ca.linalg.norm(x, axis=1)) == 1
    assert steps_of(x.sum(0), x.sum(1)) == steps_of(x.var()) == 2
    assert steps_of(*softmax(ca, x)) == 3  # its rows are too long for one work-group


def test_a_substitution_takes_one_step_for_each_row(budgets):
    def body(xp, lower, b, x):
        for i in range(2, 12):
            x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
        return x

    inputs = sample((12, 12)) + 9 * np.eye(12), sample(12), sample(12, seed=1)
    assert steps_of(body(ca, *map(ca.asarray, inputs))) == 10
    check(body, *inputs, ulps=16, scale=1)


def test_a_write_may_overlap_what_its_reduction_reads(families, budgets):
    def body(xp, a):
        a[:, 3] = a.sum(1)
        a[2] = (a * a[2]).sum(0)
        rest = a[1:]
        a[:-1] = rest - rest.sum(1, keepdims=True)
        return a

    check(body, sample((90, 70), "i8"))


def test_a_result_takes_over_its_input(families):
    host = sample((75, 1001), "i8")
    x = ca.asarray(host)
    x -= x.max(1, keepdims=True)
    with ca.profile() as profile:
        before = profile.peak_device_bytes
        ca.evaluate(x)
    assert (profile.launches, profile.peak_device_bytes) == (1, before)
    assert_same(x, host - host.max(1, keepdims=True))


def assert_one_order(shape, axis):
    x = ca.asarray(sample(shape, "f4"))
    alone = ca.asnumpy(x.sum(axis, keepdims=True))
    total = x.sum(axis, keepdims=True)
    centred = x - total
    others = [x.max(axis), (x * ca.asarray(sample(shape[::-1], "f4")).T).sum(axis)]
    ca.evaluate(total, centred, *others)
    assert_same([total, centred, others[0]], [alone, sample(shape, "f4") - alone, sample(shape, "f4").max(axis)])
    assert_same(others[1], ca.asnumpy((x * ca.asarray(sample(shape[::-1], "f4")).T).sum(axis)))
    assert_same(x.sum(axis, keepdims=True) * 2, alone * 2)


@pytest.mark.parametrize("axis", quick([1, 0, None], 1))
def test_a_sum_has_the_same_bits_whatever_it_is_fused_with(families, axis):
    for shape in [(9, 50), (75, 1001), (3, 70_001), (9001, 20)]:
        assert_one_order(shape, axis)


@pytest.mark.thorough
@pytest.mark.parametrize(("shape", "axis"), [((7, 10_001), None), ((9001, 70), 0)])
def test_split_reductions_are_joined_and_concluded_in_one_launch(device, describe_device, monkeypatch, shape, axis):
    if not device.traits.compute_capability:
        monkeypatch.setattr(joining, "fence_of", lambda traits: "mem_fence(CLK_GLOBAL_MEM_FENCE)")
        describe_device(kind="gpu", max_group=256, compute_units=40, name="joining")
    host = sample(shape, "i4") // 4
    results, expected = ([x.max(axis) - x.min(axis), x.sum(axis)] for x in (ca.asarray(host), host))
    assert launches_of(*results) == 1
    assert_same(results, expected)
    assert_one_order(shape, axis)


@pytest.mark.parametrize("columns", quick([10, 6, 768, 769, 1023, 1024], 10))
def test_held_rows_that_fill_their_workers_or_do_not(portable_gpu, columns):
    host = sample((70_000 // columns, columns), "f4")
    results = softmax(ca, ca.asarray(host))
    assert launches_of(*results) == 1
    assert_same(results, softmax(np, host), ulps=32, scale=1)


@pytest.mark.parametrize("dtype", quick(["float32", "complex64", "int16"], "float32"))
def test_a_long_product_with_few_results(families, dtype):
    a, b = ((sample(shape, "i1", seed) % 3).astype(dtype) for seed, shape in enumerate([(2, 20_001, 5), (20_001, 7)]))
    check(lambda xp, a, b: (a.mT @ b - b[0], a[0].T.copy() @ b[::-1, 1:]), a, b)


@pytest.mark.thorough
def test_a_row_that_comes_from_many_loads_is_held(portable_gpu):
    def body(xp, x):
        return softmax(xp, xp.where(xp.tri(*x.shape, 500, bool), x / 8 + x[0], -np.inf))

    host = sample((75, 1001), "f4")
    results = body(ca, ca.asarray(host))
    assert launches_of(*results) == 1
    assert_same(results, body(np, host), ulps=32, scale=1)


def test_sums_of_chosen_rows(families):
    def body(xp, x, labels):
        chosen = xp.where((labels < 0)[:, None], x, 7)
        return x[labels % 5 == 0].sum(0), chosen - chosen.max(1, keepdims=True)

    check(body, sample((2100, 33), "i8"), sample(2100, "i1"))

"""All pending values together keep only so much memory alive."""

import numpy as np
import pytest
from support import assert_same

import clarray as ca
from clarray.backends import runtime
from clarray.backends.host import retention

LENGTH, COUNT, LIMIT = 16384, 100, 512 << 10  # so the inputs take twelve times the limit


@pytest.fixture
def peak(monkeypatch):
    monkeypatch.setattr(retention, "_BYTES_PER_VISIT", retention._BYTES_PER_VISIT * LIMIT // retention.MOST_BYTES)
    monkeypatch.setattr(retention, "MOST_BYTES", LIMIT)
    monkeypatch.setattr(retention.growth, "bytes", 0)
    before = runtime.bytes_in_use()
    with ca.profile() as profile:
        yield lambda: profile.peak_device_bytes - before


def inputs(xp):
    return (xp.asarray(np.full(LENGTH, index, "f4")) for index in range(COUNT))


def ramp(xp):
    return xp.arange(LENGTH, dtype="f4")


def written_into_one(xp):
    out = xp.zeros(COUNT, "f4")
    for index, x in enumerate(inputs(xp)):
        out[index] = x.max()
    return out


@pytest.mark.parametrize(
    "program",
    [
        lambda xp: [x.max() for x in inputs(xp)],
        lambda xp: [x[:5].copy() for x in inputs(xp)],
        pytest.param(lambda xp: sum(x.max() for x in inputs(xp)), marks=pytest.mark.thorough),
        written_into_one,
        pytest.param(lambda xp: [x[(x + ramp(xp)) < 200] for x in inputs(xp)], marks=pytest.mark.thorough),
    ],
    ids=["reductions", "slices", "total", "writes", "selections"],
)
def test_small_results_let_go_of_their_inputs(peak, program):
    assert_same(program(ca), program(np))
    assert peak() < 3 * LIMIT


@pytest.mark.parametrize("is_evaluated", [False, True])
def test_a_history_does_not_keep_every_step(peak, is_evaluated):
    def program(xp):
        u, history = next(inputs(xp)), []
        for _ in range(COUNT):
            u = u.copy()
            u[1:] += 1
            if is_evaluated and xp is ca:
                ca.evaluate(u)
            history.append(u.max())
        return [u, *history]

    assert_same(program(ca), program(np))
    assert peak() < 3 * LIMIT


def test_many_small_inputs_add_up(peak, monkeypatch):
    monkeypatch.setattr(retention, "FEW_VALUES", 8)
    results = [ca.asarray(np.full(1000, float(index))).max() for index in range(600)]
    assert peak() < 3 * LIMIT
    assert_same(results[::100], list(np.arange(0.0, 600, 100)))


def test_large_values_that_are_made_of_small_ones(peak):
    axis, results = ca.asarray(np.ones(128, "f4")), []
    for index in range(COUNT):
        field = axis[:, None] * axis * index
        results.append(field.max())
        ca.evaluate(field)
    assert peak() < 3 * LIMIT
    assert_same(results, [np.float32(index) for index in range(COUNT)])


def test_results_of_a_replay_without_arguments(peak):
    make = ca.jit(lambda index: ca.full(LENGTH, 1, "f4") * index)
    results = [make(float(index)).max() for index in range(COUNT)]
    assert peak() < 3 * LIMIT
    assert_same(results, [np.float32(index) for index in range(COUNT)])


def test_results_of_arrays_that_are_still_held_stay_lazy(peak):
    held = list(inputs(ca))
    results = [x.max() for x in held]
    with ca.profile() as profile:
        held += inputs(ca)
    assert profile.launches == 0
    assert_same(results, [np.float32(index) for index in range(COUNT)])


def test_arrays_that_are_gone_or_computed_are_forgotten(monkeypatch):
    monkeypatch.setattr(retention.growth, "bytes", -(1 << 40))  # so no look at spent inputs is due
    x, kept = ca.asarray(np.ones(LENGTH, "f4")), []
    for _ in range(400):
        kept.append(x[:2] + 1)
        ca.evaluate(kept[-1])
    assert sum(id(each) in retention.arrays for each in kept) < 100

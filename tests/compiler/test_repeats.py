"""What has come before takes short ways. They give what the general ones do, and decline all else."""

import itertools
import signal

import numpy as np
import pyopencl as cl
import pytest
from host_schedules import ScheduleFollower
from loop_writer import LoopWriter, results_of
from support import assert_same, sample

import clarray as ca
from clarray._core.values.elementwise import _folded
from clarray.backends import runtime
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.executor.run import Run
from clarray.backends.runtime import selection
from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.node import CLOCK
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.tracing import trace
from clarray.ops.tracing.matching import matcher_for
from clarray.ops.tracing.skeleton import find


@pytest.fixture
def follower(monkeypatch):
    backend = ScheduleFollower()
    monkeypatch.setattr(selection, "backend_for", lambda _: backend)


def test_a_matcher_accepts_only_its_own_skeleton(interpreted):
    x, y, single, m = map(ca.asarray, (sample(8, "f8"), sample(8, "f8"), sample(8, "f4"), sample((8, 8), "f8")))
    doubled, written = x * 2, x.copy()
    written[1:] = y[1:]
    graphs = [
        [x + y], [x + x], [y + x], [x - y], [x + single], [m + x], [m + m.T], [x + 1], [x + y, x * y], [doubled] * 2,
        [doubled + doubled], [x * 2 + x * 2], [x * 2 + y * 2], [doubled, x * 2], [x[1:]], [x[2:5]], [x[::2]], [x[3]],
        [written], [m.sum(0)], [m.sum(1)], [m.sum(0, keepdims=True)], [m.reshape(64)], [m.reshape(4, 16)], [m @ m],
        [ca.concatenate([x, y])], [ca.concatenate([x, y, x])], [ca.concatenate([x, x])], [ca.arange(5)],
    ]  # fmt: skip
    doubled._value.recomputed = True
    graphs = [[array._read() for array in arrays] for arrays in graphs]
    matchers = {skeleton: matcher_for(skeleton) for _, skeleton, _, _ in map(find, graphs)}
    assert len(graphs) - 4 <= len(matchers) < len(graphs)
    for outputs, (skeleton, match) in itertools.product(graphs, matchers.items()):
        nodes, own, *rest = find(outputs)
        assert match(outputs) == ((nodes, *rest) if own is skeleton else None)


@pytest.mark.parametrize("seed", range(3))
def test_random_loops_are_matched_as_they_would_be_found(follower, monkeypatch, seed):
    def checked(skeleton):
        def match(outputs, own=matcher_for(skeleton)):  # noqa: B008
            nodes, true_skeleton, numbers, recomputed = find(outputs)
            found = own(outputs)
            expected = (nodes, numbers, recomputed) if true_skeleton is skeleton else None
            assert (found and (*found[:2], sorted(found[2]))) == expected
            return found

        return match

    for name, value in {"_WORTH_MATCHING": 1, "_matcher": checked, "_candidates": {}, "_YOUNG": 0, "_OLD": 0}.items():
        monkeypatch.setattr(trace, name, value)
    program = LoopWriter(seed).program()
    np.testing.assert_equal(list(results_of(program, ca, ca.evaluate)), list(results_of(program, np)))


def test_a_repeated_call_needs_no_run_and_spares_what_is_shared(monkeypatch):
    monkeypatch.setattr("clarray.backends.opencl.executor.lowering._WORTH_OVERWRITING", 0)
    finish, runs = Run.finish, []
    monkeypatch.setattr(Run, "finish", lambda run: runs.append(0) or finish(run))
    x, expected, kept = ca.asarray(sample((6, 7))), sample((6, 7)), []
    for step in range(40):
        if step == 30:
            assert len(runs) <= 2
        if step >= 30 and step % 3 == 0:
            kept.append((x.reshape(-1).copy(), expected.ravel().copy()))
            ca.evaluate(kept[-1][0])
        x += step
        expected += step
        ca.evaluate(x)
    for got, wanted in [(x, expected), *kept]:
        assert_same(got, wanted)


@pytest.mark.parametrize("fault", ["Ctrl-C", "memory"])
def test_a_repeated_call_can_stop_at_any_launch(monkeypatch, fault):
    def step(x):
        x[:3] += x.max()
        return x

    launch, calls = cl.enqueue_nd_range_kernel, itertools.count()

    def failing(*arguments):
        if next(calls) in (8, 13):
            signal.raise_signal(signal.SIGINT) if fault == "Ctrl-C" else refuse()
        return launch(*arguments)

    def refuse():
        raise cl.MemoryError("refused")

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", failing)
    with ca.config(memory_limit=(64 << 20) + 99):
        x, expected = ca.asarray(sample(9)), sample(9)
        for _ in range(12):
            step(expected)
            try:
                ca.evaluate(step(x))
            except KeyboardInterrupt:
                ca.evaluate(x)
        assert_same(x, expected)


def longest_common(xp, a, b):
    table, rows = xp.zeros((len(a) + 1, len(b) + 1), "i4"), []
    for i in range(len(a)):
        for j in range(len(b)):
            table[i + 1, j + 1] = table[i, j] + 1 if a[i] == b[j] else max(table[i, j + 1], table[i + 1, j])
        rows.append(table.copy() if i % 10 == 0 else table[i, -1])
    return [table, *rows]


def test_a_loop_that_tests_elements_seldom_waits(monkeypatch):
    a, b = np.random.default_rng(0).integers(4, size=(2, 20))
    fetch, reads = OpenCLBackend.fetch, []
    monkeypatch.setattr(OpenCLBackend, "fetch", lambda *given: reads.append(0) or fetch(*given))
    results = longest_common(ca, ca.asarray(a), ca.asarray(b))
    assert len(reads) < 20
    assert_same(results, longest_common(np, a, b))


def test_known_elements_follow_every_kind_of_write(interpreted):
    writes = [
        "x[1, 2] = -0.0", "x[1, 2] = 0.0", "x[1] = 5", "x.T[2, 1] = 6", "x[1][2] += 1", "x.flat[5] = 8", "x *= 2",
        "x[1, 2] = x.sum()", "x[x > 0] = 3", "old = x.copy(); x[1, 2] = 9", "x[1, 2], x[0, 0] = x[0, 0], x[1, 2]",
        "x[1, 2, ...] = 4", "x.view('i8')[1, 2] = 1", "x.shape = 3, 2; x[2, 1] = 7; x.shape = 2, 3",
    ]  # fmt: skip
    for pair in itertools.product(writes, repeat=2):
        ours, theirs = ({"x": xp.asarray(np.arange(6.0).reshape(2, 3)), "old": xp.ones((2, 3))} for xp in (ca, np))
        for line, scope in itertools.product(["pass", *pair], [ours, theirs]):
            exec(line, {}, scope)
            scope["seen"] = [repr(float(scope[name][index])) for name in ("x", "old") for index in np.ndindex(2, 3)]
            assert scope is ours or ours["seen"] == theirs["seen"], pair
        assert_same(ours["x"], theirs["x"])


@pytest.mark.parametrize(
    "line", ["x ** p[0]", "x.sum() ** (p[0] / 6)", "p[0] * x @ x[:, :2]", "x[:2] @ (x / p[0])", "p[0].dot(x) @ x"]
)
def test_reading_elements_does_not_change_how_they_are_used(follower, line):
    def planned():
        result = eval(line, {"ca": ca, "x": x, "p": p})
        return result._read().op, ca.explain(result).rewrites

    x, p = ca.asarray(abs(sample((40, 40), "f8"))), ca.asarray([3.0, 1.0])
    before = planned()
    assert [float(p[0]), float(p[1])] == [3, 1]
    assert planned() == before


def test_a_scalar_that_another_thread_stores_is_not_folded(interpreted):
    two = ca.asarray(2.0)
    ca.evaluate(two)
    assert ca.Array(_folded(elementwise.loop("equal", two.dtype, two.dtype), two._read(), graph.scalar(2, two.dtype)))


def test_what_a_custom_call_records_moves_no_cut(interpreted):
    class Busy(CustomCall):
        name = "busy"

        def on_host(self, values):
            graph.call("negative", graph.iota(3))
            return (values,)

    node, now = ca.asarray([1.0, 2.0])._read(), CLOCK.now
    runtime.call(Busy(), node)
    assert CLOCK.now == now


def test_a_loop_whose_steps_differ_needs_few_plans(follower):
    def row_sums(xp):
        values, sums = xp.asarray(np.arange(float(ends[-1]))), xp.asarray(np.zeros(len(ends)))
        for row, (first, stop) in enumerate(itertools.pairwise(ends)):
            sums[row] = values[first:stop] @ (values[first:stop] + 1)
        return sums

    ends = np.random.default_rng(0).poisson(2, 2600).cumsum().tolist()
    with ca.profile() as profile:
        assert_same(row_sums(ca), row_sums(np))
    assert profile.plans < 25  # where a plan for each cut would make 60

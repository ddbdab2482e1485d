"""The short ways of recording agree with the general ones, and graphs are cut where they should be."""

import itertools
import operator
import random
from contextlib import suppress

import numpy as np
import pytest
from host_schedules import ScheduleFollower
from support import assert_same, sample

import clarray as ca
from clarray.backends import runtime
from clarray.backends.runtime import backlog, selection
from clarray.ops.ir import elementwise, node
from clarray.ops.ir.node import CLOCK, DATA, Node
from clarray.ops.ir.placement import Placement
from clarray.ops.schedule import planner

F4 = np.dtype("f4")


def test_the_quick_constructors_agree_with_the_class():
    def described(made):
        age = CLOCK.now - made.born if made.born < start else 0
        return [getattr(made, name) for name in Node.__slots__ if name != "born"], age > 0, CLOCK.marks_since(CLOCK.now)

    firm, op, sources = Placement(None), elementwise.loop("add", F4, F4), []
    for shape, placement in itertools.product([(), (100, 1), (100,), (100, 100)], [None, firm, firm.loose]):
        stored = Node(DATA, (), shape, F4)
        stored.placement = placement
        sources += [stored, Node(op, (stored,), shape, F4)]
    start = CLOCK.now + 1
    assert described(node.from_number(1, F4)) == described(Node(node.SCALAR, (), (), F4, 1))
    for a, b in itertools.product(sources, repeat=2):
        shape = np.broadcast_shapes(a.shape, b.shape)
        assert described(node.from_one(op, a, shape, F4)) == described(Node(op, (a,), shape, F4))
        assert described(node.from_two(op, a, b, shape, F4)) == described(Node(op, (a, b), shape, F4))


NUMBERS = [True, 3, -3, 300, 2.5, 1j, np.int8(-7), np.uint8(7), np.int64(9), np.float32(1.5), np.float64(0.1)]


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i8", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_operators_with_numbers_follow_numpy(interpreted, dtype, shape):
    def outcome(function, *operands):
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(function(*operands))
        except (TypeError, OverflowError) as error:
            return isinstance(error, TypeError)
        return result.dtype, result.tolist()

    host = np.full(shape, 2, dtype)
    array = ca.asarray(host)
    for function, number in itertools.product([operator.sub, operator.truediv, operator.lt, np.maximum], NUMBERS):
        assert outcome(function, array, number) == outcome(function, host, number), (function, number)
        if not (type(number) is complex and function is operator.lt):
            assert outcome(function, number, array) == outcome(function, number, host), (function, number)


def test_exact_arithmetic_on_host_numbers_needs_no_device():
    def checksum(xp):
        total = 0xFFFF
        for byte in xp.asarray(np.arange(40, dtype="i4")):
            total = (total >> 1) ^ 0x8408 if (total ^ byte) & 1 else total // 3
        return int(total), float(xp.sqrt(xp.asarray(2, "f4")) / 3), float(xp.asarray(1, "f4") / 0)

    with ca.profile() as profile:
        found = checksum(ca)
    with np.errstate(all="ignore"):
        assert found == checksum(np)
    assert profile.launches == 0


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i8", "u8", "f2", "f4", "f8"])
def test_arithmetic_on_host_numbers_is_the_ufuncs_and_never_warns(dtype):
    kind = np.dtype(dtype)
    edges = [np.inf, np.nan, -0.0, np.finfo(kind).max] if kind.kind == "f" else []
    edges += [np.iinfo(kind).min, np.iinfo(kind).max] if kind.kind in "iu" else []
    values, checked = [kind.type(each) for each in (0, 1, 3, *edges)], 0
    for name, row in elementwise.UFUNCS.items():
        with suppress(TypeError):
            loop = row.resolve((kind,) * row.ufunc.nin)
            for numbers in itertools.product(values, repeat=row.ufunc.nin) if loop.exactly and name != "power" else ():
                with np.errstate(all="ignore"):
                    expected = loop.function(*(x.astype(own) for x, own in zip(numbers, loop.operands, strict=True)))
                with np.errstate(all="raise"):
                    assert repr(loop.of_numbers(*numbers)) == repr(loop.dtype.type(expected)), (name, numbers)
                checked += 1
    assert checked > 100


def test_a_selection_is_summed_alike_by_function_method_and_ufunc():
    x = ca.asarray(sample(500))
    with ca.profile() as profile:
        totals = [ca.sum(x[x > 0]), x[x > 0].sum(), ca.add.reduce(x[x > 0]), np.sum(x[x > 0])]
    assert (profile.launches, profile.bytes_to_host) == (0, 0)
    assert len({repr(ca.explain(total)) for total in totals}) == 1


@pytest.fixture
def runs(monkeypatch):
    """The number of nodes in each graph that runs."""
    backend, sizes = ScheduleFollower(), []
    compute = backend.compute
    monkeypatch.setattr(selection, "backend_for", lambda _: backend)
    monkeypatch.setattr(backend, "compute", lambda nodes, *rest: (sizes.append(len(nodes)), compute(nodes, *rest)))
    return sizes


def routine(xp, x, statements):
    """Straight-line code of about three operations a statement."""
    rng, values = random.Random(0), [x, x + 1]
    for _ in range(statements):
        combine, shape = rng.choice([xp.add, xp.subtract, xp.maximum]), rng.choice([xp.sin, xp.cos, xp.tanh])
        value = shape(combine(values[-1], rng.choice(values[-4:])))
        values = [*values[-4:], value * 0.5 if rng.random() < 0.5 else 1 - value]
    return values[-1]


def test_straight_line_code_is_not_cut(runs):
    for _ in range(2):
        assert_same(routine(ca, ca.asarray(sample(9)), 330), routine(np, sample(9), 330))
    assert len(runs) == 2


def test_endless_straight_line_code_is_cut_in_the_end(runs, monkeypatch):
    monkeypatch.setattr(runtime, "evaluate", lambda nodes, _: runs.append(nodes[0].resolve(None)))
    routine(ca, ca.asarray(sample(9)), 12 * backlog.AGE_LIMIT)
    assert 1 <= len(runs) <= 3


@pytest.mark.parametrize("statements", [2, 15, 50, 130])
def test_a_loop_repeats_its_plans_however_long_its_body(runs, statements):
    planner._plans.cache_clear()
    x, expected = ca.asarray(sample(9)), sample(9)
    with ca.profile() as profile:
        for _ in range(4000 // statements):
            x, expected = routine(ca, x, statements), routine(np, expected, statements)
    assert_same(x, expected)
    assert profile.plans <= 3 < len(runs) - 1
    assert max(runs) < max(3 * backlog.AGE_LIMIT, 20 * statements)

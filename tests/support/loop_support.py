"""For tests of `njit`."""

import contextlib
import random
from unittest import mock

import numpy as np

import clarray as ca
from clarray.backends.opencl.kernels.loops import plans
from clarray.ops.loops import on_host, operations
from clarray.ops.loops.mapping import cpu, gpu, irregular, timing
from clarray.ops.loops.sizes import Sizes, given_extents
from clarray.ops.loops.tree import For, Store, allocated_in, walk


def assert_same(got, expected):
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif expected is not None and not callable(expected):
        assert np.shape(got) == np.shape(expected)
        assert not isinstance(expected, np.ndarray) or got.dtype == expected.dtype
        if np.asarray(expected).dtype.kind in "fc":
            np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-13, atol=1e-14)
        else:
            np.testing.assert_equal(np.asarray(got).tolist(), np.asarray(expected).tolist())


def check(function, make, size=9, wrap=lambda array: array, **options):
    """Results and arguments must end as they do in plain Python."""
    plain, given = (make(np.random.default_rng(0), size) for _ in range(2))
    given = tuple(wrap(each) if isinstance(each, np.ndarray) else each for each in given)
    compiled = ca.njit(**options)(function)
    assert_same((compiled(*given), given), (function(*plain), plain))
    return compiled


def _any_way(seed):
    """In place of the mapping's choice. It prefers a way with steps, and among those takes any."""
    chance = random.Random(seed)

    def choose(ways):
        ways = list(ways)
        return chance.choice(
            [way for way in ways if any(isinstance(s, timing.GpuStep) for s in walk(way.body))] or ways
        )

    return choose


def sharing_everything(seed=0):
    """Have even the smallest loops run as on large arrays: in wide steps, small tiles and short launches."""
    stack = contextlib.ExitStack()
    stack.enter_context(mock.patch.object(plans, "_least_for_wide", lambda *_: 2))
    stack.enter_context(mock.patch.multiple(plans, _LONG_LOOP=64, _FUEL=256, _BRIEF_ON_GPU=0))
    stack.enter_context(
        mock.patch.multiple(gpu, _quickest=_any_way(seed), _TILES=(1, 2), _LEAST_UNROLLED=2, _LEAST_SPLIT=2)
    )
    stack.enter_context(mock.patch.multiple(irregular, _STRETCH=7, _PARTS_IN_BLOCK=2, _LEAST_SHARE=1))
    stack.enter_context(mock.patch.multiple(cpu, _TILE=3, _FEW=1))
    stack.enter_context(mock.patch("clarray._loops.regions.cpu_beside", lambda _: None))
    return stack


class _Step:
    """Notes which iterations of a step touch each element. On a CPU a race seldom changes a result."""

    def __init__(self, loop):
        self.loop, self.private, self.touches = loop, allocated_in(loop.body), {}

    def touch(self, access, element, iteration, value):
        """Iterations may share an element if all load it, all update it atomically, or all store one value."""
        if self.private.isdisjoint(access.base.memory.buffers):
            touches = self.touches.setdefault(element, (set(), set()))
            touches[0].add(iteration)
            touches[1].add((type(access), repr(value) if type(access) is Store else None))
            assert min(map(len, touches)) == 1, f"iterations race in the loop at {self.loop.place}"


def interpreting(mapping, seed=0):
    """Have the interpreter run the tree that a class of device gets, each parallel loop backwards, and seek races."""

    class Backwards(on_host.Interpreter):
        step = None

        def __init__(self, program, numbers, *rest):
            super().__init__(program, numbers, *rest)
            pairs = zip(program.parameters, numbers, strict=False)
            given = {var: int(number) for var, number in pairs if var.is_given}
            classes = {each: 2**63 + Sizes(given).exact(each) for each in given_extents(program.body)}
            target = timing.Gpu(units=32, group=32, items=1024, wide_step=0.0, scratch_bytes=1 << 22)
            if mapping == "cpu":
                self.body = cpu.mapped(program.body, 3)
            else:
                self.body = gpu.mapped(program, target, Sizes(given, classes=classes)).body

        def counts(self, loop):
            return super().counts(loop)[:: -1 if loop.is_parallel else 1]

        def _element(self, access):
            array, at = super()._element(access)
            if self.step:
                value = self._value(access.value) if isinstance(access, Store) else None
                self.step.touch(access, (id(array), at), self._values[self.step.loop.counter], value)
            return array, at

        def _run(self, body):
            for statement in body:
                if isinstance(statement, For) and statement.is_step:
                    self.step = _Step(statement)
                    super()._run([statement])
                    self.step = None
                elif isinstance(statement, irregular.AtomicUpdate):
                    array, at = self._element(statement)
                    array[at] = operations.evaluate(statement.op, [array[at], self._value(statement.value)])
                elif leaving := super()._run([statement]):
                    return leaving
            return None

        def finish(self, body):
            return super().finish(self.body)

    stack = sharing_everything(seed)
    stack.enter_context(mock.patch("clarray._loops.calls.Interpreter", Backwards))
    stack.enter_context(ca.config(device="numpy"))
    return stack

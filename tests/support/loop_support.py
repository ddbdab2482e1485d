"""For tests of `njit`."""

import contextlib
from unittest import mock

import numpy as np

import clarray as ca
from clarray.backends.opencl.kernels.loops import plans
from clarray.ops.loops import on_host
from clarray.ops.loops.mapping import cpu, gpu
from clarray.ops.loops.sizes import Sizes


def assert_same(got, expected):
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif expected is not None and not callable(expected):
        assert np.shape(got) == np.shape(expected)
        assert not isinstance(expected, np.ndarray) or got.dtype == expected.dtype
        np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-9, atol=1e-12)


def check(function, make, size=9, wrap=lambda array: array, **options):
    """Results and arguments must end as they do in plain Python."""
    plain, given = (make(np.random.default_rng(0), size) for _ in range(2))
    given = tuple(wrap(each) if isinstance(each, np.ndarray) else each for each in given)
    compiled = ca.njit(**options)(function)
    assert_same((compiled(*given), given), (function(*plain), plain))
    return compiled


def sharing_everything():
    """Have even the smallest loops run as on large arrays: in wide steps, small tiles and short launches."""
    stack = contextlib.ExitStack()
    stack.enter_context(mock.patch.object(plans, "_least_for_wide", lambda *_: 2))
    stack.enter_context(mock.patch.multiple(plans, _LONG_LOOP=64, _FUEL=256, _BRIEF_ON_GPU=0))
    stack.enter_context(mock.patch.multiple(gpu, _NARROW_STEP=0.0, _CROWDED=0.0))
    stack.enter_context(mock.patch.multiple(cpu, _TILE=3, _FEW=1))
    stack.enter_context(mock.patch("clarray._loops.regions.cpu_beside", lambda _: None))
    return stack


def interpreting(mapping):
    """Have the interpreter run the tree that a class of device gets, and each parallel loop backwards."""

    class Backwards(on_host.Interpreter):
        def __init__(self, program, numbers, *rest):
            super().__init__(program, numbers, *rest)
            pairs = zip(program.parameters, numbers, strict=False)
            self.sizes = Sizes({var: int(number) for var, number in pairs if var.is_given})

        def counts(self, loop):
            return super().counts(loop)[:: -1 if loop.is_parallel else 1]

        def finish(self, body):
            target = gpu.Gpu(items=1024, group=32, wide_step=0.0, scratch_bytes=1 << 20)
            return super().finish(
                cpu.mapped(body, 3) if mapping == "cpu" else gpu.mapped(body, target, self.sizes).body
            )

    stack = sharing_everything()
    stack.enter_context(mock.patch("clarray._loops.calls.Interpreter", Backwards))
    stack.enter_context(ca.config(device="numpy"))
    return stack

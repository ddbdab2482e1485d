"""Fourier transforms against NumPy's."""

import threading
import weakref

import numpy as np
import pytest
from support import DTYPES, assert_same, check, quick, sample

import clarray as ca
from clarray.backends.opencl.kernels.fft import fft as launch

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
SEVERAL_AXES = ["fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"]
PRECISIONS = quick(["complex64", "complex128"], "complex128")


def signal_for(name, shape, dtype="complex128"):
    values = sample(shape, dtype)
    return values.real.copy() if name.startswith(("rfft", "ihfft")) else values


def check_transform(name, x, *args, view=lambda x: x, epsilons=3, **options):
    """NumPy's shape and type, and a relative error, in the 2-norm, of a few roundings."""
    got = ca.asnumpy(getattr(ca.fft, name)(view(ca.asarray(x)), *args, **options))
    expected = getattr(np.fft, name)(view(x), *args, **options)
    note = f"{name} {x.shape} {args} {options}"
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), note
    exact = getattr(np.fft, name)(view(x).astype(np.promote_types(x.dtype, np.longdouble)), *args, **options)
    assert np.linalg.norm(got - exact) <= epsilons * np.finfo(got.dtype).eps * np.linalg.norm(exact), note


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_every_radix_along_every_axis(families, dtype):
    for n in (2, 3, 4, 5, 7, 8, 11, 13, 16, 32, 60, 143, 256, 343, 1000, 1024):
        for shape, axis in (((n,), 0), ((19, n), 1), ((n, 19), 0), ((3, n, 2), -2)):
            check_transform("fft", sample(shape, dtype), axis=axis, epsilons=2)
            check_transform("ifft", sample(shape, dtype), axis=axis, epsilons=2)


@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize("dtype", PRECISIONS)
def test_padding_cropping_and_symmetry(families, name, dtype):
    for n in (None, 2, 7, 16, 33, 90, 4096, 4095):
        for axis in (0, 1):
            check_transform(name, signal_for(name, (21, 15), dtype), n, axis, "ortho")


@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize("dtype", PRECISIONS)
def test_lines_that_take_several_passes(families, name, dtype):
    check_transform(name, signal_for(name, (2, 8192), dtype), 8192)
    check_transform(name, signal_for(name, (5005, 3), dtype), 5005, axis=0)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_programs_for_one_size(portable_gpu, monkeypatch, dtype):
    monkeypatch.setattr(launch, "_WORTH_OWN_PROGRAM", 0)
    monkeypatch.setattr(launch, "_prepare", launch._prepare.__wrapped__)
    for shape, axis in (((18, 256), 1), ((60, 18), 0), ((1, 8192), 1)):  # which no other test has lowered
        check_transform("fft", sample(shape, dtype), axis=axis)
        check_transform("rfft", sample(shape, dtype).real, axis=axis)


def test_three_passes(families, monkeypatch):
    monkeypatch.setattr(launch, "_longest_pass", lambda device, dtype: 32)
    for name in ONE_AXIS:
        check_transform(name, signal_for(name, (2, 1500, 3)), 1920, axis=1)


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_large_prime_factors(families, dtype):
    for n in (17, 101, 2 * 1009, 10007):
        check_transform("fft", sample((3, n), dtype), epsilons=4)
        check_transform("ifft", sample((3, n), dtype), epsilons=4)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ONE_AXIS[2:])
def test_real_transforms_of_prime_length(name):
    check_transform(name, signal_for(name, (5, 40)), 67, epsilons=4)


def test_a_loop_over_rows_prepares_its_transform_once():
    x = sample((60, 24), "complex64")
    rows = ca.asarray(x)
    ca.evaluate(ca.fft.fft(rows[0]))
    before = launch._prepare.cache_info().misses
    for k in range(60):
        assert_same(ca.fft.fft(rows[k]), np.fft.fft(x[k]), ulps=8, scale=8)
    assert launch._prepare.cache_info().misses == before


def test_few_tables_are_kept(monkeypatch):
    """They lie outside the budget."""
    alive, make = weakref.WeakSet(), launch.unpooled

    def watched(*arguments):
        block = make(*arguments)
        block.witness = witness = threading.Event()
        alive.add(witness)
        return block

    monkeypatch.setattr(launch, "unpooled", watched)
    for length in [2**i * 3**j * 5**k for i in range(1, 6) for j in range(1, 4) for k in range(3)]:
        check_transform("fft", sample(length, "complex64"))
    assert 0 < len(alive) <= 40


def test_views(families):
    x = sample((12, 10, 18), "complex128")
    for view in (lambda x: x.T, lambda x: x[::-1, ::2, ::-3], lambda x: x[1:9, 2:7], lambda x: x[:, 3]):
        check_transform("fftn", x, view=view)


@pytest.mark.parametrize("name", quick(SEVERAL_AXES[4:], "fftn"))
def test_several_axes(budgets, name):
    check_transform(name, signal_for(name, (12, 20, 33)))


@pytest.mark.parametrize("name", quick(ONE_AXIS, "fft"))
def test_one_line_longer_than_the_budget(tiny_budget, name):
    ca.asarray([0.0])  # the device takes up the new budget
    with ca.profile() as profile:
        check_transform(name, signal_for(name, 12_000), 15_000)
    assert profile.peak_device_bytes <= 96 << 10


@pytest.mark.thorough
@pytest.mark.parametrize(("shape", "axis"), [((3001,), 0), ((1400, 3), 0), ((2, 2048), 1), ((300, 37), 1)])
def test_long_and_prime_lines_beyond_the_budget(tiny_budget, shape, axis):
    check_transform("ifft", sample(shape, "complex128"), axis=axis, epsilons=4)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
@pytest.mark.parametrize("shape", [(8192, 9), (3000, 21), (100, 30, 21)])
def test_blocks_of_several_tiles(families, name, shape):
    with ca.config(memory_limit="768KiB"):
        check_transform(name, signal_for(name, shape), shape[0], 0)


def test_a_short_axis_is_one_launch_and_the_input_is_kept(families):
    host = sample((16, 32, 64), "complex128")
    x = ca.asarray(host)
    with ca.profile() as profile:
        ca.evaluate(ca.fft.fftn(x))
    assert profile.launches == 3
    assert_same(x, host)


def test_single_precision_needs_no_doubles(describe_device):
    describe_device(has_double=False)
    check_transform("rfft", sample(34, "float32"), epsilons=4)


def test_simple_signals_are_exact():
    result = ca.asnumpy(ca.fft.ifft(ca.asarray([4, 0, 0, 0j])))
    assert result.tobytes() == np.ones(4, complex).tobytes()


@pytest.mark.parametrize("name", ONE_AXIS)
def test_types(interpreted, name):
    for dtype in DTYPES:
        if name not in ("rfft", "ihfft") or np.dtype(dtype).kind != "c":
            check_transform(name, sample((3, 10), dtype))


@pytest.mark.parametrize("name", ONE_AXIS)
@pytest.mark.parametrize("norm", [None, "backward", "ortho", "forward"])
def test_lengths_and_norms(interpreted, name, norm):
    for n in (None, 1, 2, 5, 17, 19, 34, 46, 64):
        for axis in (0, -1):
            check_transform(name, signal_for(name, (19, 10)), n, axis, norm, epsilons=4)


@pytest.mark.parametrize("name", SEVERAL_AXES)
def test_shapes_and_axes(interpreted, name):
    x = signal_for(name, (4, 6, 9))
    check_transform(name, x)
    for s, axes in ((None, (0, 2)), (None, (2, 0, 1)), ((3, 8), (1, 0)), ((-1, 17), (2, 1)), (None, (1, 1))):
        check_transform(name, x, s, axes, "forward", epsilons=4)
    with pytest.warns(DeprecationWarning, match="axes"):
        got = getattr(ca.fft, name)(x, (5, 4), None)
    assert_same(got, getattr(np.fft, name)(x, (5, 4), (-2, -1)), ulps=8, scale=10)


def test_empty_arrays():
    check(lambda xp, x: (xp.fft.fft(x), xp.fft.rfft(x), xp.fft.irfft(x), xp.fft.fftn(x, axes=())), np.ones((0, 4)))
    check(lambda xp, x: xp.fft.fft(x, 3, 0), np.ones((0, 4)))


def test_out_and_dispatch(interpreted):
    x = sample((4, 6), "complex128")
    out = ca.empty((4, 6), "complex128")
    assert ca.fft.fft2(x, out=out) is out
    assert_same(out, np.fft.fft2(x), ulps=8, scale=10)
    assert_same(np.fft.ifft2(out), x, ulps=8, scale=1)
    with pytest.raises(ValueError, match="shape"):
        ca.fft.fft(x, 5, out=out)
    with pytest.raises(TypeError, match="cast"):
        ca.fft.fft(x, out=ca.empty((4, 6)))


@pytest.mark.parametrize(
    "call",
    [
        lambda fft: fft.fft(np.ones(4), 0),
        lambda fft: fft.fft(np.ones(4), 2.5),
        lambda fft: fft.fft(np.ones(0)),
        lambda fft: fft.fft(1.0),
        lambda fft: fft.fft(np.ones(4), axis=1),
        lambda fft: fft.fft(np.ones(4), norm="unit"),
        lambda fft: fft.rfft(np.ones(4, complex)),
        lambda fft: fft.irfft(np.ones(1)),
        lambda fft: fft.fft2(np.ones(4)),
        lambda fft: fft.fftn(np.ones((4, 4)), (2, 2), (0,)),
        lambda fft: fft.fftfreq(4.0),
        lambda fft: fft.fftfreq(0),
        lambda fft: fft.fftfreq(-2),
        lambda fft: fft.rfftfreq(4, device="abacus"),
    ],
)
def test_errors_are_numpys(call):
    with pytest.raises((ValueError, TypeError, IndexError, ZeroDivisionError)) as expected:
        call(np.fft)
    with pytest.raises(expected.type):
        call(ca.fft)


@pytest.mark.parametrize("transform", [ca.fft.rfftn, ca.fft.irfftn])
def test_a_real_transform_needs_an_axis(transform):
    """NumPy's releases differ in what they do here."""
    with pytest.raises(IndexError, match="at least one axis"):
        transform(np.ones(4), axes=())


def test_frequencies_and_shifts(interpreted):
    for n in (1, 2, 7, 10):
        check(lambda xp, n=n: (xp.fft.fftfreq(n), xp.fft.fftfreq(n, 0.3), xp.fft.rfftfreq(n, d=0.3)))
    assert_same(ca.fft.fftfreq(8, dtype="float32"), np.fft.fftfreq(8).astype("float32"))
    for axes in (None, 0, (1,), (0, -1)):
        check(lambda xp, x, axes=axes: (xp.fft.fftshift(x, axes), xp.fft.ifftshift(x, axes)), sample((5, 4, 3)))

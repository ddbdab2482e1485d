"""Emulated float64 products and float16 ones. Without matrix units, a kernel in plain C stands in for them."""

import dataclasses
import itertools
import signal
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pyopencl as cl
import pytest
from support import sample

import clarray as ca
from clarray.backends.opencl import kernels
from clarray.backends.opencl.kernels.gemm import gemm_emulated
from clarray.backends.opencl.kernels.packed import halves, ozaki, products
from clarray.ops.ir.dtypes import FLOAT32, FLOAT64
from clarray.ops.linalg import halves as half_rule

pytestmark = pytest.mark.thorough

PLAIN = products.Engine(("plain",), 32, 128, 16, 32, 1)
PLAIN_TEXT = """
#if IS_HALF
#define TERMS(x, y) vload_half8(0, (global const half *)x) * vload_half8(0, (global const half *)y)
typedef float8 Sums;
#else
#define TERMS(x, y) convert_int8(as_char16(*x).lo) * convert_int8(as_char16(*y).lo) + \\
                    convert_int8(as_char16(*x).hi) * convert_int8(as_char16(*y).hi)
typedef int8 Sums;
#endif
KERNEL void product(global const uint4 *a, global const uint4 *b, OUTPUTS, const Tiles t) {
  Tile tile = own_tile(t);
  if (!begin(OUTPUT_NAMES, t, tile)) return;
  for (int turn = 0; turn < t.run; turn++, tile.plane++) {
    SUM sums[DOWN][ACROSS][4];
    for (int block = 0; block < ACROSS; block++) for (int e = 0; e < 4; e++) {
      const int row = WARP_ROW + LANE / 4 + e / 2 * 8, column = WARP_COLUMN + block * 8 + LANE % 4 * 2 + e % 2;
      Sums s = 0;
      for (int slice = 0; slice < t.slices; slice++) for (int piece = 0; piece < PIECES; piece++) {
        global const uint4 *x, *y;
        x = a + (first_slice(t, tile.row, tile.plane) + slice) * A_SLICE + PIECE_AT(row, piece);
        y = b + (first_slice(t, tile.column, tile.plane) + slice) * B_SLICE + PIECE_AT(column, piece);
        s += TERMS(x, y);
      }
      sums[0][block][e] = s.s0 + s.s1 + s.s2 + s.s3 + s.s4 + s.s5 + s.s6 + s.s7;
    }
    finish(OUTPUT_NAMES, t, tile, sums);
  }
}
"""
U = 2.0**-53


@pytest.fixture
def units(device, describe_device, monkeypatch):
    """A device that takes every product of 64 or more a side to its matrix units, or to the stand-in."""
    if not device.traits.has_double:
        pytest.skip("needs float64")
    capability = device.traits.compute_capability
    if not products.engines_for(device.traits):
        text, capability = kernels.text, None
        monkeypatch.setattr(kernels, "text", lambda name: PLAIN_TEXT if name == "plain" else text(name))
        monkeypatch.setattr(products, "engines_for", lambda traits: [PLAIN])
    for dtype, moduli in [(FLOAT32, 8), (FLOAT64, 15)]:
        monkeypatch.setitem(gemm_emulated._RATES, (capability, dtype), gemm_emulated.Rates(1e-9, 1, 1, moduli))
    monkeypatch.setattr(half_rule, "_FEWEST_MULTIPLICATIONS", 0)
    return describe_device(kind="gpu", max_group=256, compute_units=2, compute_capability=capability, vendor="units")


def emulated(function, *arrays):
    with ca.profile() as profile:
        result = np.asarray(function(*map(ca.asarray, arrays)))
    assert "matmul, join" in profile.kernel_seconds
    return result


def native(a, b):
    """Too few rows at a time to be emulated."""
    return np.vstack([np.asarray(ca.asarray(rows) @ ca.asarray(b)) for rows in np.array_split(a, len(a) // 32)])


def exact(a, b):
    """The product, rounded once."""

    def integers(x):
        scale = 2 ** int(53 - np.frexp(x)[1].min())
        return np.array([[int(Fraction(each) * scale) for each in row] for row in x], object), scale

    (a, a_scale), (b, b_scale) = integers(a), integers(b)
    return (a @ b / (a_scale * b_scale)).astype(float)


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize("moduli", [15, 16])
def test_integers_give_the_correctly_rounded_product(units, describe_device, monkeypatch, moduli):
    key = units.device.traits.compute_capability, FLOAT64
    monkeypatch.setitem(gemm_emulated._RATES, key, gemm_emulated.Rates(1e-9, 1, 1, moduli))
    a, b = np.rint(normal((70, 115 + moduli)) * 2**48), np.rint(normal((115 + moduli, 67), 1) * 2**48)
    a[5], b[:, 9], a[6], b[:, 10], b[:, 11] = 0, 0, 2**48 - 1, 2**48 - 1, 1 - 2**48  # the least sums, and the largest
    assert np.array_equal(emulated(ca.matmul, a, b), exact(a, b))


def test_scaled_rows_and_columns_lose_nothing(units):
    a, b, scales = normal((66, 200)), normal((200, 70), 1), 2.0 ** np.random.default_rng(2).integers(-440, 440, 70)
    product, right = emulated(ca.matmul, a, b), exact(a, b)
    assert np.linalg.norm(product - right) < np.linalg.norm(a @ b - right) / 4
    scaled = emulated(ca.matmul, a * scales[:66, None], b * scales)
    assert np.array_equal(scaled, product * scales[:66, None] * scales)


@pytest.mark.parametrize("binades", [2, 6, 12, 40, 300])
def test_each_element_is_native_or_within_the_bound_whatever_a_line_spans(units, binades):
    random = np.random.default_rng(binades)
    a, b = normal((64, 96)), normal((96, 65), 1)
    inner, a_scales, b_scales = (2.0 ** random.integers(-binades, binades, each) for each in (96, a.shape, b.shape))
    for x, y in [(a * inner, b / inner[:, None]), (a * a_scales, b * b_scales), (np.triu(a), b * b_scales)]:
        product = emulated(ca.matmul, x, y)
        is_close = abs(product - exact(x, y)) <= 2 * U * (abs(x) @ abs(y))
        assert (is_close | (product == native(x, y))).all()


def test_only_the_tiles_in_doubt_are_computed_natively(units):
    a, b = np.rint(normal((300, 64)) * 2**40), np.rint(normal((64, 64), 1) * 2**40)
    a[299, 0], b[0] = 1e100, 0
    product, right = emulated(ca.matmul, a, b), exact(a, b)
    assert np.array_equal(product[:128], right[:128])
    assert np.array_equal(product[299], native(a, b)[299])


@pytest.mark.parametrize(("n", "apart"), [(200, 190), (400, 390)])
def test_a_gram_matrix_is_exactly_symmetric_though_some_tiles_are_in_doubt(units, n, apart):
    a = normal((n, 100))
    a[3, :50] = a[apart, 50:] = 0
    product = emulated(lambda a: a @ a.T, a)
    assert np.array_equal(product, product.T)
    assert product[3, apart] == 0
    assert (abs(product - a @ a.T) <= 100 * U * (abs(a) @ abs(a.T))).all()


def test_non_finite_and_extreme_factors_give_ieee_results(units):
    for row, column in [(np.inf, 0), (np.nan, 1), (-np.inf, 1), (2.0**600, 2.0**600), (5e-324, 2.0**900), (1, 5e-324)]:
        a, b = np.ones((200, 64)), np.ones((64, 70))
        a[150], b[:, 3] = row, column
        with np.errstate(all="ignore"):
            assert np.array_equal(emulated(ca.matmul, a, b), a @ b, equal_nan=True)


def test_float32(units):
    a, b = np.rint(normal((200, 140)) * 2**20), np.rint(normal((140, 67), 1) * 2**20)
    a[5], a[6], b[:, 10], b[:, 11] = 0, 2**20 - 1, 2**20 - 1, 1 - 2**20
    a[:9] *= 2.0**-60
    assert np.array_equal(emulated(ca.matmul, a.astype("f4"), b.astype("f4")), (a @ b).astype("f4"))
    for row, column in [(np.inf, 0), (np.nan, 1), (2.0**64, 2.0**64), (2.0**-120, 2.0**100)]:
        a, b = np.ones((200, 64), "f4"), np.ones((64, 70), "f4")
        a[150], b[:, 3] = row, column
        with np.errstate(all="ignore"):
            assert np.array_equal(emulated(ca.matmul, a, b), a @ b, equal_nan=True)


def test_views_stacks_formulas_and_updates(units):
    a, b, c = (np.rint(99 * normal(shape)) for shape in [(2, 131, 140), (2, 70, 131), (2, 70, 70)])

    def program(a, b, c):
        c = c.copy()
        c[:, 1:] -= 2 * (a.mT[:, ::-2][:, 1:] @ b.mT)
        return c

    assert np.array_equal(emulated(program, a, b, c), program(a, b, c))


@pytest.mark.parametrize("fault", ["Ctrl-C", "refusal"])
def test_a_fault_at_any_launch_applies_an_update_once(units, monkeypatch, fault):
    monkeypatch.setattr("clarray.backends.opencl.executor.lowering._WORTH_OVERWRITING", 0)
    a, launch = np.rint(9 * normal((64, 64))), cl.enqueue_nd_range_kernel

    def launch_or_fail(*arguments):
        if next(numbers) == 0:
            if fault == "refusal":
                raise cl.MemoryError("out of memory")
            signal.raise_signal(signal.SIGINT)
        return launch(*arguments)

    emulated(ca.matmul, a, a)  # the self-test comes first
    for moment in range(9):
        b, c = ca.asarray(a), ca.asarray(a + 1)
        c -= b @ b
        numbers = itertools.count(-moment)
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(cl, "enqueue_nd_range_kernel", launch_or_fail)
            ca.evaluate(c)
        assert next(numbers) > 0
        assert np.array_equal(c, a + 1 - a @ a)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_products(units, dtype):
    a, b = (np.rint(20 * sample(shape, dtype)) for shape in [(65, 70), (70, 66)])
    assert np.array_equal(emulated(ca.matmul, a, b), a @ b)


def test_blocks_keep_to_the_budget_and_change_no_bit(units):
    a, b = normal((520, 128)), normal((128, 700), 1)
    whole = emulated(ca.matmul, a, b)
    with ca.config(memory_limit=16 << 20):
        assert np.array_equal(emulated(ca.matmul, a, b), whole)


def test_a_product_beyond_the_budget(units):
    a, b = np.rint(9 * normal((2100, 512))), np.rint(9 * normal((512, 64), 1))
    with ca.config(memory_limit=32 << 20):
        assert np.array_equal(emulated(ca.matmul, a, b), a @ b)


def test_a_workspace_never_exceeds_its_room():
    for m, n, k, room in itertools.product([64, 5000], [64, 300, 20000], [64, 60000], [1 << 20, 1 << 26, 1 << 32]):
        if scheme := ozaki.blocked(products.HOPPER, 15, m, n, k, room):
            assert sum(scheme.workspace(k)) <= room
        else:
            assert sum(ozaki.Scheme(products.HOPPER, 15, min(m, 256), min(n, 256)).workspace(k)) > room


def test_an_engine_that_miscounts_is_not_used(units, describe_device, monkeypatch):
    text = kernels.text
    monkeypatch.setattr(kernels, "text", lambda name: text(name).replace("sums[i][j][e] + lift", "lift"))
    describe_device(**dataclasses.asdict(units.device.traits) | {"vendor": "miscounts"})
    a = np.rint(9 * normal((64, 64)))
    assert np.array_equal(ca.asarray(a) @ ca.asarray(a + 1), a @ (a + 1))


@pytest.mark.parametrize(
    ("capability", "units", "emulates"),
    [((8, 6), 82, [1024, 8192]), ((12, 0), 170, [1024, 8192]), ((9, 0), 132, [8192]), ((7, 5), 40, [])],
)
def test_emulation_is_chosen_by_card_and_size(describe_device, monkeypatch, capability, units, emulates):
    device = describe_device(kind="gpu", max_group=1024, compute_units=units, compute_capability=capability).device
    monkeypatch.setattr(ozaki, "engine_for", lambda device, *_: products.engines_for(device.traits)[0])
    sizes = [128, 1024, 8192] if (capability, FLOAT64) in gemm_emulated._RATES else []
    assert [n for n in sizes if gemm_emulated._scheme.__wrapped__(device, FLOAT64, n, n, n, 8 << 30)] == emulates


@pytest.mark.parametrize("shapes", [[(70, 130), (130, 67)], [(2, 3, 64, 65), (3, 65, 66)]])
def test_float16_is_summed_in_float32(units, shapes):
    a, b = (np.rint(20 * normal(shape)).astype("f2") for shape in shapes)
    a[..., 1, 2], a[..., 2, 3], a[..., 3, :], a[..., 4, :] = np.inf, np.nan, 6e-8, 60000
    with ca.profile() as profile, np.errstate(all="ignore"):
        found = ca.asarray(a) @ ca.asarray(b.mT.copy()).mT
        assert np.array_equal(found, (a.astype(float) @ b).astype("f2"), equal_nan=True)
    assert found.dtype == "f2"
    assert "matmul, pack" in profile.kernel_seconds


def test_float16_without_matrix_units(monkeypatch):
    monkeypatch.setattr(half_rule, "_FEWEST_MULTIPLICATIONS", 0)
    monkeypatch.setattr(halves, "engine_for", lambda device: None)
    a, b = (np.rint(20 * normal(shape)).astype("f2") for shape in [(2, 64, 71), (71, 66)])
    product = ca.asarray(a) @ ca.asarray(b)
    assert "float16 product" in ca.explain(product).rewrites
    assert np.array_equal(product, a @ b)

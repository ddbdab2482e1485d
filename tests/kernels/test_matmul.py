import functools
import itertools

import numpy as np
import pytest
from support import DTYPES, INEXACT, assert_same, check, quick, sample

import clarray as ca
from clarray.backends.opencl.compiler import building
from clarray.backends.opencl.kernels.gemm import gemm, gemm_choice, gemm_nvidia
from clarray.backends.opencl.tuning import trial
from clarray.ops.ir import dtypes


def assert_product(got, a, b):
    """Integers are exact. The rest is within a few roundings of the exact sum's terms."""
    if a.dtype.kind in "biu":
        assert_same(got, a @ b)
        return
    wide = np.result_type(a, np.float64)
    exact, bound = a.astype(wide) @ b.astype(wide), abs(a).astype(float) @ abs(b).astype(float)
    assert (got.shape, got.dtype) == (exact.shape, a.dtype)
    assert (abs(ca.asnumpy(got) - exact) <= 8 * np.finfo(a.dtype).eps * bound).all(), (a.shape, b.shape)


def in_every_order(a, b):
    for order_a, order_b in itertools.product("CF", repeat=2):
        assert_product(ca.asarray(a.copy(order_a)) @ ca.asarray(b.copy(order_b)), a, b)


@pytest.mark.parametrize("dtype", quick(DTYPES, "float64", "complex64"))
def test_every_type_and_transpose(families, budgets, dtype):
    a, b = sample((37, 70), dtype), sample((70, 67), dtype, 1)
    in_every_order(
        *(
            (a & sample(a.shape, bool, 2) & sample(a.shape, bool, 3), b & (b.cumsum(0) < 4))
            if dtype == "bool"
            else (a, b)
        )
    )


@pytest.mark.parametrize("dtype", quick([*INEXACT, "int32"], "float32"))
def test_sizes_around_every_tile_edge(families, dtype):
    edges = [edge + step for edge in (4, 6, 8, 12, 16, 32, 64, 96, 128, 192, 256) for step in (-1, 0, 1)]
    rng = np.random.default_rng(1)
    for m, k, n in [
        *zip(edges, rng.permutation(edges), rng.permutation(edges), strict=True),
        (1057, 9, 30),
        (30, 9, 1057),
    ]:
        in_every_order(sample((m, k), dtype), sample((k, n), dtype, 1))


@pytest.mark.parametrize("dtype", quick(INEXACT, "float64"))
def test_products_that_fill_the_device(device, dtype):
    n = 1100 if device.traits.is_cpu or device.traits.shares_host_memory else 2304
    for m, k in ((n, 520), (n + 1, 515)):
        in_every_order(sample((m, k), dtype), sample((k, m), dtype, 1))


@pytest.mark.parametrize("dtype", quick(["float32", "complex128"], "float32"))
def test_a_long_sum_is_split(families, dtype):
    a, b = sample((2, 20, 9001), dtype), sample((9001, 30), dtype, 1)
    assert_product(ca.asarray(a[0]) @ ca.asarray(b) * 2, a[0] * 2, b)
    assert_product(ca.asarray(a) @ ca.asarray(b), a, b)


SHAPES = [
    ((70,), (70,)),
    ((60, 70), (70,)),
    ((70,), (70, 60)),
    ((9, 700), (700,)),
    ((9, 2203), (2203,)),
    ((9,), (9, 2203)),
    ((3, 40, 50), (50,)),
    ((50,), (3, 50, 40)),
    ((5, 20, 30), (5, 30, 25)),
    ((2, 1, 20, 30), (3, 30, 25)),
    ((300, 4, 8), (300, 8, 4)),
    ((900, 5), (5, 7)),
    ((7, 900), (900, 5)),
    ((60, 1), (1, 70)),
    ((2, 0), (0, 3)),
    ((0, 4), (4, 3)),
]


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_vectors_stacks_and_aspects(families, budgets, left, right):
    a, b = sample(left), sample(right, seed=1)
    assert_product(ca.asarray(a) @ ca.asarray(b), a, b)


NARROW = [
    ((130, 11, 13), (130, 13, 12)),
    ((500, 7, 5), (5, 6)),
    ((2, 1, 4099, 6), (2, 6, 7)),
    ((67, 601), (601, 3)),
    ((2, 9, 2500), (2, 2500, 15)),
    ((3, 70), (70, 400)),
]


@pytest.mark.parametrize("dtype", quick(DTYPES, "float64", "complex64"))
def test_few_columns_and_stacks_of_small_matrices(families, dtype):
    for left, right in NARROW:
        a, b = sample(left, dtype), sample(right, dtype, 1)
        assert_product(ca.asarray(a) @ ca.asarray(b), a, b)
        assert_product(ca.asarray(a.mT.copy()).mT @ ca.asarray(b.mT.copy()).mT, a, b)
        assert_product(ca.asarray(a)[..., ::-1] @ ca.asarray(b)[..., ::-1, 1:], a[..., ::-1], b[..., ::-1, 1:])


@pytest.mark.parametrize("is_gpu", [False, True])
def test_a_stack_of_small_matrices_has_its_own_kernel(is_gpu, request, monkeypatch):
    if is_gpu:
        request.getfixturevalue("portable_gpu")
    monkeypatch.setattr(gemm, "family_for", None)
    a, b = np.rint(9 * sample((131, 11, 13))), np.rint(9 * sample((131, 13, 12), seed=1))
    a[3, 4, 5], a[9, 0, 0], b[3, 5, 0], b[7, 12, 11] = np.inf, np.nan, 0, -np.inf
    check(lambda xp, a, b: a @ b - b[0, 0], a, b)


def test_strides_and_offsets(families, budgets):
    x = sample((90, 101))
    views = [
        lambda x: x[1:41, 3:43],
        lambda x: x[80:0:-2, ::-1][:, :40],
        lambda x: x.reshape(-1)[5:1605].reshape(40, 40),
    ]
    device = ca.asarray(x)
    for left, right in itertools.product(views, repeat=2):
        assert_product(left(device) @ right(device), left(x), right(x))
    assert_product(
        ca.broadcast_to(device[0, :40], (9, 40)) @ ca.ones((40, 8), x.dtype),
        np.tile(x[0, :40], (9, 1)),
        np.ones((40, 8), x.dtype),
    )


def test_epilogues_and_writes(families, budgets):
    def body(xp, a, b, c):
        layer = xp.tanh(a @ b + c[0]) * 2
        c[5:55, 1:] -= a[:50] @ b[:, 1:]
        c[:40, :40] = c[20:, :40] @ c[:40, 10:50] / 50
        xp.matmul(b, b, out=b)
        return layer, c, b

    check(body, sample((60, 60)), sample((60, 60), seed=1), sample((60, 60), seed=2), ulps=64, scale=30)


def test_dot():
    check(
        lambda xp, a, b: [xp.dot(a, b), a.dot(b[0]), xp.dot(2, a), xp.dot(a[0, 0], b)],
        sample((2, 3, 4), "i8"),
        sample((5, 4, 6), "i8"),
    )
    check(lambda xp, a, b: a @ b, sample((9, 9), "i1"), np.eye(9, dtype="f4"))


def test_non_finite_and_extreme_values(families):
    a, b = np.ones((200, 160), "f4"), np.ones((160, 136), "f4")
    a[3, 5], a[9, 1], a[11, :2], b[5, 7], a[20, 0] = np.inf, np.nan, (np.inf, -np.inf), 0, np.finfo("f4").max
    check(lambda xp, a, b: a @ b, a, b, ulps=2)
    a, b = abs(sample((200, 160), "f4")) + 1, sample((160, 136), "f4", 1)
    for small, large in ((2e-38, 1e30), (1e-33, 1e36)):
        tiny, huge = a * np.float32(small), b * np.float32(large)
        assert_product(ca.asarray(tiny) @ ca.asarray(huge), tiny, huge)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", INEXACT)
def test_every_default_tiling_in_every_layout(device, dtype):
    """Only products too large for a test would choose most of these."""
    dtype, traits = np.dtype(dtype), device.traits
    device.memory.follow_options()
    families = gemm_nvidia.families_for(traits, dtypes.real_part(dtype)) or [gemm_choice.family_for(device, dtype)]
    for family in families:
        sizes = [*family.tuned_sizes, "small"]
        for parameters in dict.fromkeys(family.candidates(traits, dtype, size)[0] for size in sizes):
            for shape, transposed in itertools.product([(2, 132, 260, 100), (1, 131, 129, 67)], (False, True)):
                product = trial.Product(device, dtype, shape, transposed)
                product.check(functools.partial(gemm.multiply_with, device, family, parameters))


def test_hopper_instructions_are_put_into_the_ptx():
    ptx = b".target sm_90, texmode_independent\nexit; //sm_90a \n//sm_90a wgmma.fence.sync.aligned;\nexit;\n"
    assert building._for_hopper(ptx) == b".target sm_90a, texmode_independent\n\nwgmma.fence.sync.aligned;\nexit;\n"


def test_shape_errors():
    with pytest.raises(ValueError, match="not aligned"):
        ca.ones((2, 3)) @ ca.ones((4, 2))
    with pytest.raises(ValueError, match="dimensions"):
        ca.ones(3) @ 2
    with pytest.raises(ValueError, match="broadcast"):
        ca.ones((2, 3, 3)) @ ca.ones((4, 3, 3))


@pytest.mark.parametrize(
    ("left", "right", "rewrite"),
    [
        ((5, 4, 1, 20), (20, 17), "stack as one product"),
        ((6, 3, 20), (20, 17), "stack as one product"),
        ((17, 20), (9, 20, 1), "stack as one product"),
        ((4, 5), (5, 4), "thin product as sum"),
        ((6000, 3), (3, 3), "thin product as sum"),
    ],
)
def test_shapes_that_would_leave_a_tile_empty(left, right, rewrite):
    a, b = np.rint(9 * sample(left)), np.rint(9 * sample(right))
    product = ca.asarray(a) @ ca.asarray(b)
    assert rewrite in ca.explain(product).rewrites
    assert_same(product, a @ b)


def test_a_flat_product_may_be_computed_transposed(device, monkeypatch):
    a, b, bias = (np.rint(3 * sample(shape, "f4")) for shape in [(9, 1024), (1024, 256), 256])
    monkeypatch.setattr(gemm_nvidia, "HOPPER", gemm_choice.family_for(device, a.dtype))
    result = ca.asarray(a) @ ca.asarray(b) + bias + ca.arange(9, dtype="f4")[:, None]
    assert_same(result, a @ b + bias + np.arange(9, dtype="f4")[:, None])

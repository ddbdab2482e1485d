"""Each algebraic rule: that it is named, saves what it should, can be turned off, and changes no value."""

import gc

import numpy as np
import pytest
import scipy.linalg
from support import assert_same, check, quick, sample, scaled_residual

import clarray as ca
from clarray.backends.host.interpreter import interpret
from clarray.ops.ir.node import DATA, SCALAR
from clarray.ops.rewrite import rules
from clarray.ops.tracing.draft import Draft
from clarray.ops.tracing.trace import trace

N = 48

RULES = {
    "chain": ("chain order", lambda xp, a, b, v: a @ b @ v),
    "chain from the left": ("chain order", lambda xp, a, b, v: v @ (a @ b)),
    "chain with a scale and a transpose": ("chain order", lambda xp, a, b, v: (2 * a @ b).T @ v),
    "inverse": ("inverse as solve", lambda xp, a, b, v: xp.linalg.inv(a) @ b),
    "inverse in a chain": ("inverse as solve", lambda xp, a, b, v: b @ xp.linalg.inv(a) @ v),
    "inverse on the right": ("inverse as solve", lambda xp, a, b, v: v @ xp.linalg.inv(a[::-1]) @ v),
    "transposed inverse": ("inverse as solve", lambda xp, a, b, v: xp.linalg.inv(a[::-1]).T @ b),
    "triangular on the right": ("inverse as solve", lambda xp, a, b, v: b @ xp.linalg.inv(xp.triu(a))),
    "triangular inverse": ("inverse as solve", lambda xp, a, b, v: xp.linalg.inv(xp.tril(a)) @ b),
    "transpose": ("transposed product", lambda xp, a, b, v: (a @ b).T + b),
    "scale": ("scaled product", lambda xp, a, b, v: (2 * a).T @ (b / 3) + 0.5 * b),
    "trace": ("part of a product", lambda xp, a, b, v: xp.trace(a @ b)),
    "diagonal": ("part of a product", lambda xp, a, b, v: xp.diag(a @ b)),
    "slice": ("part of a product", lambda xp, a, b, v: (a @ b + v)[3:9, ::-2]),
    "triangle": ("triangular solve", lambda xp, a, b, v: xp.linalg.solve(xp.tril(a).T, b)),
    "second solve": ("reused factorisation", lambda xp, a, b, v: xp.linalg.solve(a, xp.linalg.solve(a, v))),
    "repeat": ("common subexpression", lambda xp, a, b, v: a.T @ b + a.T @ b),
}


def inputs():
    return sample((N, N)) / N + np.eye(N), sample((N, N), seed=1), sample(N, seed=2)


def applied(array):
    return ca.explain(array).rewrites


def rewritten_value(array):
    """The rewritten graph, interpreted, so that many cases cost no kernels."""
    nodes, structure = trace([array._read()])
    draft = Draft(structure.outline, structure.outline.entries(structure.numbers))
    for node, twin in zip(nodes, draft.nodes, strict=True):
        if node.op in (DATA, SCALAR):
            twin.value = node.value
    for phase in rules.PHASES:
        draft.rewrite(phase)
    result = draft.nodes[draft.outputs[0]]
    return interpret(draft.order(), {result})[result]


@pytest.mark.parametrize("case", RULES)
def test_a_rule_is_named_and_can_be_turned_off(case):
    name, body = RULES[case]
    with ca.config(device="numpy"):
        assert name in repr(ca.explain(body(ca, *map(ca.asarray, inputs()))))
        with ca.config(rewrites=False):
            assert name not in applied(body(ca, *map(ca.asarray, inputs())))


@pytest.mark.parametrize("case", quick(RULES, "chain", "inverse", "scale", "diagonal", "triangle"))
def test_values_on_the_device(budgets, case):
    check(RULES[case][1], *inputs(), ulps=256, scale=N)


@pytest.mark.parametrize("case", RULES)
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_no_rule_hides_what_is_not_finite(case, special):
    def finite(value_of):
        try:
            return np.isfinite(value_of(RULES[case][1](ca, *map(ca.asarray, arrays))))
        except np.linalg.LinAlgError:  # dividing by an infinite pivot can leave a zero one
            return "singular"

    for which in range(3):
        for place in (0, N // 2, -1, -2):
            arrays = inputs()
            arrays[which].flat[place] = special
            with ca.config(device="numpy"):
                got = finite(rewritten_value)
                with ca.config(rewrites=False):
                    np.testing.assert_array_equal(got, finite(ca.asnumpy), f"{which} {place}")


def random_expression(xp, rng, leaves, depth):
    """A square matrix made of those in `leaves`, to which it is then added, so that some values are shared."""
    if not depth:
        return leaves[rng.integers(len(leaves))]
    x, y = (random_expression(xp, rng, leaves, rng.integers(depth)) for _ in range(2))
    k = int(rng.integers(1, 6))
    result = [
        lambda: x @ y,
        lambda: (x @ y).mT,
        lambda: -x @ (y / 2),
        lambda: x[..., :k] @ y[..., :k, :] @ x,
        lambda: (x @ y)[..., k : k + 1, ::-1] + (x @ y * 2)[..., None, k],
        lambda: xp.linalg.diagonal(x @ y + x[..., :1], offset=k - 3).sum(-1)[..., None, None] * y,
        lambda: xp.broadcast_to((x @ y)[..., k, k, None, None], x.shape),
        lambda: xp.linalg.inv(xp.tanh(x) + 9 * xp.eye(6)) @ y,
        lambda: x @ xp.linalg.inv(xp.tanh(y) + 9 * xp.eye(6)[::-1]),
        lambda: x @ xp.linalg.inv(xp.tril(xp.tanh(y) + 9 * xp.eye(6))).mT,
        lambda: x + (x @ y)[(0,) * (x.ndim - 2)][::2, ::3].T.sum(0)[1],
    ][rng.integers(11)]()
    if rng.random() < 0.2:
        leaves.append(result)
    return result


@pytest.mark.parametrize("shape", [(6, 6), (3, 6, 6)])
def test_random_algebra_keeps_its_value(shape):
    arrays = [sample(shape, "float64", seed=seed) / 3 for seed in range(3)]
    for seed in range(150):
        expected = random_expression(np, np.random.default_rng(seed), list(arrays), 5)
        with ca.config(device="numpy"):
            got = random_expression(ca, np.random.default_rng(seed), list(map(ca.asarray, arrays)), 5)
            np.testing.assert_allclose(rewritten_value(got), expected, atol=1e-11 * abs(expected).max(), strict=True)


def flops_of(compute):
    with ca.profile() as profile:
        ca.evaluate(compute())
    return profile.flops


def test_the_work_that_is_saved():
    n = 1024
    a, b, v = (ca.asarray(sample(shape, seed=seed)) for seed, shape in enumerate([(n, n), (n, n), n]))
    assert flops_of(lambda: a @ b @ v) < 10 * n**2
    assert flops_of(lambda: ca.trace(a @ b)) < 10 * n**2
    assert flops_of(lambda: ca.diag(a @ b)) < 10 * n**2
    assert flops_of(lambda: (a @ b)[:2]) < 10 * n**2
    assert flops_of(lambda: ca.asnumpy(ca.diag(a @ b))) < 10 * n**2
    assert 0.6 * n**3 < flops_of(lambda: ca.linalg.inv(a) @ v) < 0.8 * n**3
    assert flops_of(lambda: ca.linalg.solve(a, 2 * v)) < 10 * n**2
    assert flops_of(lambda: ca.linalg.solve(ca.tril(b).T, v)) < 10 * n**2
    assert n**3 < flops_of(lambda: a.T @ a) < 1.3 * n**3
    assert ca.explain((a + 1.5) @ b - (a + 1.5) @ b).flops == 2 * n**3
    assert ca.explain((a + 1.5) @ b - (a + 2.5) @ b).flops == 4 * n**3


def test_a_long_chain_ends_as_products_with_vectors():
    a, _, v = map(ca.asarray, inputs())
    product = a
    for _ in range(59):
        product = product @ a
    product = product @ v
    assert ca.explain(product).flops == 60 * 2 * N**2


def test_a_product_that_is_held_is_computed_whole():
    a, b, v = map(ca.asarray, inputs())
    product = a @ b
    for use in (product @ v, ca.trace(product), product[0] + 1):
        assert ca.explain(use).flops >= 2 * N**3


def test_scalings_and_a_sum_join_the_product():
    a, b = (ca.asarray(sample((N, N), seed=seed)) for seed in range(2))
    result = ((2 * a.T) @ -b).T + 3 * b
    assert "1 step," in repr(ca.explain(result))


def test_a_scaling_that_shrinks_goes_to_the_smaller_factor():
    tall, small = ca.asarray(sample((40 * N, N))), ca.asarray(sample((N, N)))
    for product in (0.5 * tall @ small, small @ (tall.T / 3)):
        assert applied(product) == ("scaled product",)
    check(lambda xp, a, b: (0.5 * a @ b, b @ (a.T / 3)), sample((40 * N, N)), sample((N, N)), ulps=256, scale=N)


@pytest.mark.parametrize("scale", [2, 16, 17, 1e20, 0.5, 1 / 16, 1e-20])
@pytest.mark.parametrize("rows", [2, 8])
def test_a_scaling_moves_only_where_it_keeps_the_range(scale, rows):
    info = np.finfo("f4")
    for size in (float(info.max) / 3, float(info.smallest_normal) * 4):
        a, b = np.full((rows, 2), size**0.5 / scale**0.5, "f4"), np.full((2, 2), size**0.5 / scale**0.5, "f4")
        np.testing.assert_allclose(rewritten_value(scale * ca.asarray(a) @ b), scale * a @ b, 2e-6)
        np.testing.assert_allclose(rewritten_value(ca.asarray(a) / (1 / scale) @ b), a / (1 / scale) @ b, 2e-6)


def test_scalings_do_not_pile_up_along_a_loop():
    def body(x, b):
        for _ in range(20):
            x = 16 * x @ b
        return x

    x, b = np.full((2, 2), 1e-25, "f4"), np.eye(2, dtype="f4") / 16
    assert (rewritten_value(body(ca.asarray(x), ca.asarray(b))) == x).all()


def test_a_chain_that_saves_less_than_its_check_costs_stays_as_written():
    gain, h, p = (ca.ones((5000, *shape)) for shape in ((6, 3), (3, 6), (6, 6)))
    assert "chain order" not in applied(gain @ h @ p)


def test_a_scaling_hides_no_saving():
    a, v = ca.ones((8192, 512)) + ca.arange(512), ca.ones(512)
    gram, deep, chain = 1 / len(a) * a.T @ a, a.T / len(a) @ a[:, :9], (a.T @ a / len(a)) @ v
    assert applied(gram) == ("scaled product", "symmetric product")
    assert applied(deep) == ("scaled product",)
    assert ca.explain(chain).flops == 4 * a.size


def test_equal_scalars_do_not_change_a_plan():
    a = ca.asarray(sample((N, N)))
    assert repr(ca.explain(ca.exp(2 * a) + ca.exp(2 * a))) == repr(ca.explain(ca.exp(2 * a) + ca.exp(3 * a)))


def test_equal_results_stay_separate_arrays():
    def body(xp, a):
        first, second = a + a, a + a
        ca.evaluate(first, second)
        first += a
        return first, second

    check(body, sample((200, 200)))


SYMMETRIC = {
    "gram": ("float64", (300, 517), lambda a: a.T @ a),
    "rows": ("float64", (261, 2100), lambda a: a[:, ::2] @ a[:, ::2].T),
    "hermitian": ("complex64", (300, 517), lambda a: a.conj().T @ a),
    "complex": ("complex64", (300, 517), lambda a: a.T @ a),
}


@pytest.mark.parametrize("case", quick(SYMMETRIC, "gram", "rows"))
@pytest.mark.parametrize("limit", [None, "3MiB", "1MiB"])  # the factors are tiled for "rows", and then the result too
def test_symmetric_products(case, limit):
    dtype, shape, body = SYMMETRIC[case]
    a = sample(shape, dtype)
    a[4, 200] = np.nan
    with ca.config(memory_limit=limit):
        product = body(ca.asarray(a))
        assert "symmetric product" in applied(product)
        with ca.config(rewrites=False):
            assert not applied(product)
        assert_same(product, body(a), ulps=16, scale=max(shape))


@pytest.mark.thorough
def test_a_symmetric_product_with_gpu_kernels(portable_gpu):
    check(lambda xp, a: a.T @ a, sample((260, 517), "f4"), ulps=16, scale=260)


def test_products_that_only_look_symmetric():
    a = ca.asarray(sample((600, 600)))
    for product in (a @ a, a[:-1].T @ a[1:], a.T @ a[::-1], (2 + a).T @ a):
        assert not applied(product)


def test_a_triangle_is_known_until_a_write():
    a, b, _ = inputs()
    with ca.config(device="numpy"):
        lower = ca.linalg.cholesky(a @ a.T)
        ca.evaluate(copied := lower.T.copy())
        for known in (lower, lower.T, copied, lower[:9, :9], lower[::-1, ::-1], lower.astype("c16").conj().T):
            x = ca.linalg.solve(known, b[: len(known)])
            assert "triangular solve" in applied(x)
            assert scaled_residual(ca.asnumpy(known), ca.asnumpy(x), b[: len(known)]) < 1
        copied[5, 0] = 1
        for unknown in (copied, lower[1:, :-1], lower[::-1], lower + 1, ca.tril(a, 1)):
            assert "triangular solve" not in applied(ca.linalg.solve(unknown, b[: len(unknown)]))
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            ca.linalg.solve(ca.triu(a, 1), b)


def test_a_factorisation_is_reused_until_a_write():
    a, _, v = inputs()
    matrix = ca.asarray(a)
    for view, host in ((matrix, a), (matrix.T, a.T)):
        assert flops_of(lambda view=view: ca.linalg.solve(view, v)) > N**3 / 2
        assert flops_of(lambda view=view: ca.linalg.solve(view, v)) == 2 * N**2
        assert_same(ca.linalg.solve(view, v), scipy.linalg.solve(host, v), ulps=64, scale=1)
    matrix.T[0, 1] = a[1, 0] = 5
    assert_same(ca.linalg.solve(matrix, v), scipy.linalg.solve(a, v), ulps=64, scale=1)


def bytes_in_use():
    ca.synchronize()
    with ca.profile() as profile:
        return profile.peak_device_bytes


def test_a_factorisation_dies_with_its_matrix():
    gc.collect()
    before = bytes_in_use()
    matrix = ca.asarray(sample((256, 256)))
    ca.evaluate(ca.linalg.solve(matrix, matrix[0]))
    assert bytes_in_use() - before >= 2 * matrix.nbytes
    del matrix
    assert bytes_in_use() == before


def test_kept_factorisations_take_a_quarter_of_the_budget():
    with ca.config(memory_limit=12 * sample((32, 32)).nbytes):
        matrices = [ca.asarray(sample((32, 32), seed=seed)) for seed in range(4)]  # a twelfth each
        again = ["reused factorisation" in applied(ca.linalg.inv(matrices[k])) for k in (0, 1, 2, 0, 3, 0, 2, 1)]
    assert again == [False, False, False, True, False, True, True, False]


def test_no_rule_matches_a_function_by_its_name(interpreted):
    def negative(x):
        return x + 1

    def conjugate(x):
        return x + 1

    a, b, _ = map(ca.asarray, inputs())
    wide = ca.ones((600, 600))
    assert not applied(ca.vectorize(negative)(a) @ b)
    assert not applied(ca.vectorize(conjugate)(wide).T @ wide)
    assert not applied(ca.linalg.solve(ca.vectorize(negative)(ca.tril(a)), b))


@pytest.mark.parametrize(
    ("dtype", "body"),
    [
        ("float32", lambda xp, x: xp.max([x[1:], x[:-1], -x[1:]], axis=0)),
        ("int8", lambda xp, x: xp.stack([x, x, x[::-1]], 1).sum(1, keepdims=True)),
        ("bool", lambda xp, x: xp.dstack([x, ~x[::-1], x, x, x]).all(2)),
    ],
)
def test_a_reduction_across_a_stack_reads_its_layers(dtype, body):
    x = sample((130, 128), dtype)
    with ca.profile() as profile:
        assert_same(body(ca, ca.asarray(x)), body(np, x))
    assert profile.launches == 1


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_sum_across_a_stack_is_never_a_negative_zero(dtype):
    x = -np.zeros(1 << 14, dtype)
    total = ca.stack([ca.asarray(x)] * 2).sum(0)
    assert "reduce layers unstacked" in applied(total)
    assert ca.asnumpy(total).tobytes() == np.stack([x] * 2).sum(0).tobytes()


def test_a_stack_that_is_held_or_has_thick_pieces_is_stored():
    x = ca.asarray(sample((130, 128)))
    held = ca.stack([x, -x])
    for total in (held.sum(0), ca.concatenate([held, held]).sum(0), ca.stack([x, -x]).sum(1)):
        assert "reduce layers unstacked" not in applied(total)


@pytest.mark.parametrize("body", [lambda x, w: (abs(x.T) * w - 1) @ x, lambda x, w: x[:8] @ (x.T * x[0, :, None])])
def test_a_factor_is_stored_as_its_operands_lie(body):
    x, w = sample((1100, 60)), sample(1100, seed=1)
    got = body(ca.asarray(x), ca.asarray(w))
    assert "factor in its operands' order" in applied(got)
    assert_same(got, body(x, w), ulps=64, scale=1100)


def test_updates_of_one_part_take_one_launch():
    def body(xp, u, v):
        for k in range(3):
            u[1:-1, ::2] += v[k : k + 98, ::2]
            u[1:-1, ::2] *= 3
        return u

    host = sample((100, 100), "i8"), sample((100, 100), "i8", 1)
    with ca.profile() as profile:
        assert_same(body(ca, *map(ca.asarray, host)), body(np, host[0].copy(), host[1]))
    assert profile.launches == 1


@pytest.mark.parametrize("last", [slice(1, -1), slice(2, None), slice(1, -2), slice(-2, 0, -1)])
def test_a_write_that_is_read_again(budgets, last):
    def body(xp, u):
        u[1:-1] = u[2:] - u[:-2]
        u[1:-1] = u[1:-1][::-1] + xp.roll(u[1:-1], 1)
        u[1:-1] *= u[1:-1]
        between = u.copy()
        u[1:-1] += 1
        u[last] -= u[last].sum()
        return u, between

    check(body, sample(5000, "i8"))

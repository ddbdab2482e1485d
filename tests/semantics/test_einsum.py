import numpy as np
import pytest
from support import DTYPES, assert_same, check, quick, sample

import clarray as ca

EXTENTS = {"i": 3, "j": 4, "k": 5, "l": 2, "b": 6, "A": 2, "u": 1, "z": 0}
EQUATIONS = [
    "i", "ij", "ji", "ii", "ii->i", "ij->", "ij->j", "iij->ji", "i,i", "i,j", "ij,j", "i,ij", "ij,jk", "ij,kj->ki",
    "ij,ij->", "ij,ij->ij", "ij,ji", "bij,bjk->bik", "bij,bjk->kbi", "bki,bk->bi", "ijk,jkl", "ijk,kjl->li", "ij,kl",
    "ij,jk,kl", "bi,ij,bj->b", "i,i,i", "ij,jk,ki", "iA,Aj", "Ai", "iu,uj->iju", "iz,zj", "zi,ij", ",ij", ",",
    "ijk,l->i", "iij,jkk->ik", "bijk,jk->bi", "ij,jk,kl,lb,b->i",
]  # fmt: skip


def operands_for(equation, dtype="float64", scale=1):
    terms = equation.partition("->")[0].split(",")
    return [sample([EXTENTS[label] * scale for label in term], dtype, seed) for seed, term in enumerate(terms)]


@pytest.mark.parametrize("dtype", ["float64", "complex64", "int8", "bool"])
def test_equations(interpreted, dtype):
    for equation in EQUATIONS:
        check(lambda xp, *arrays, e=equation: xp.einsum(e, *arrays), *operands_for(equation, dtype), ulps=64, scale=16)


@pytest.mark.parametrize(
    "equation", quick(["bij,bjk->kbi", "bi,ij,bj->b", "iij,jkk->ik", "ijk,kjl->li"], "bi,ij,bj->b")
)
def test_on_the_device(budgets, equation):
    check(lambda xp, *arrays: xp.einsum(equation, *arrays), *operands_for(equation, scale=8), ulps=64, scale=64)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...,i...->...", [(3, 4, 2), (3, 1)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("i...j, j -> i...", [(3, 2, 2, 4), (4,)]),
        ("ij,jk", [(3, 1), (4, 2)]),
        ("ij,ij->i", [(3, 4), (1, 4)]),
        ("...,...", [(), (3,)]),
        ("...i,...i,...->...", [(5, 3), (3,), (2, 1)]),
    ],
)
def test_ellipses_and_broadcasting(interpreted, equation, shapes):
    check(lambda xp, *arrays: xp.einsum(equation, *arrays), *map(sample, shapes), ulps=16, scale=4)


def test_forms_and_keywords(interpreted):
    def body(xp, a, b):
        out, rest = xp.zeros((3, 3), "c16"), (a, b, a)
        xp.einsum("ij,jk", a, b, out=out)
        path = xp.einsum_path("ij,jk,kl", *rest)[0]
        diagonal = xp.einsum("ii->i", square := a @ b)
        diagonal[...] = 7
        assert xp.einsum("ij,jk", a, b, order="F").strides == (8, 24)
        return [
            out,
            square,
            xp.einsum(a, [0, 30], b, [30, 2]),
            xp.einsum(a, [..., 1], b, [1, 2], [2, ...]),
            xp.einsum("ij->", a, dtype="c16"),
            xp.einsum("ij,jk", a, b, dtype="f4", casting="same_kind").astype("f2"),
            *(xp.einsum("ij,jk,kl", *rest, optimize=way) for way in (True, "optimal", path, ("greedy", 100))),
        ]

    check(body, sample((3, 4), "float64"), sample((4, 3), "float64", seed=1), ulps=16, scale=4)


def test_the_order_is_cheap_without_asking():
    a, v = ca.asarray(sample((100, 100))), ca.asarray(sample(100))
    with ca.config(rewrites=False):
        assert ca.explain(ca.einsum("ij,jk,k", a, a, v)).flops == 4 * 100**2


@pytest.mark.parametrize(
    "equation",
    ["ij", "ij,jk,k", "ijk,jk", "i,jk", "ij,ik", "ii,jk", "ij,jk->l", "ij,jk->ii", "i1,jk", "...j,jk->k", "i..,jk"],
)
def test_bad_subscripts(interpreted, equation):
    for xp in (np, ca):
        with pytest.raises(ValueError):
            xp.einsum(equation, xp.ones((2, 3)), xp.ones((3, 4)))


def test_other_bad_arguments(interpreted):
    a = ca.ones((2, 3))
    for error, call in (
        (TypeError, lambda: ca.einsum("ij", a, dtype="f4")),
        (TypeError, lambda: ca.einsum("ij", a, optimize="fastest")),
        (ValueError, lambda: ca.einsum("ij,ij", a, a, optimize=["einsum_path", (0, 2)])),
        (ValueError, lambda: ca.einsum(a, [0, 52])),
        (ValueError, lambda: ca.tensordot(a, a, 1)),
        (ValueError, lambda: ca.inner(a, a.T)),
        (ValueError, lambda: ca.vdot(a, a[0])),
        (ValueError, lambda: ca.vecdot(a, a[:, :1])),
        (ValueError, lambda: ca.matvec(a[0], a[0])),
    ):
        with pytest.raises(error):
            call()


@pytest.mark.parametrize("dtype", DTYPES)
def test_named_products(interpreted, dtype):
    def body(xp, a, b, v):
        return [
            xp.tensordot(a, b, 1), xp.tensordot(a, a, 0), xp.tensordot(a, a[0], 2),
            xp.tensordot(a, b, ([2, 0], [0, 1])), xp.inner(v[0], a),
            xp.tensordot(a, a, (1, -2)), xp.tensordot(a[:0], b, 1), xp.inner(a, a[0]), xp.inner(v, v),
            xp.vdot(a, a.T), xp.vdot(v[:0], v[:0]), xp.outer(a, v), xp.outer(v[:0], v), xp.kron(a, b), xp.kron(v, b.T),
            xp.kron(v[0], v), xp.kron(b[:0], b), xp.vecdot(a, v), xp.vecdot(a, a, axis=0), xp.vecdot(b, v, axis=0),
            xp.vecdot(a, a, axis=1, keepdims=True), xp.vecdot(a[..., :0], v[:0]), xp.vecdot(v[:1], v[:1]),
        ]  # fmt: skip

    check(body, sample((2, 3, 4), dtype), sample((4, 2), dtype, 1), sample(4, dtype, 2), ulps=8, scale=4)


def test_stacks_of_matrices_and_vectors(interpreted):
    a, v, w = sample((2, 1, 3, 4), "c16"), sample((5, 4), "c16"), sample(3, "c16")
    assert_same(ca.matvec(a, v), (a @ v[..., None])[..., 0], ulps=8, scale=4)
    assert_same(ca.vecmat(w, a), w.conj() @ a, ulps=8, scale=4)


def test_integers_bring_no_double_in_where_single_precision_is_asked_for(interpreted):
    a, b = ca.arange(4), ca.ones(4, "float32")
    with ca.config(float64="float32"):
        for product in (a @ b, ca.dot(a, b), ca.vdot(a, b), ca.vecdot(a, b), ca.einsum("i,i", a, b), 4 * a.mean()):
            assert (product.dtype, product.item()) == ("float32", 6)


@pytest.mark.parametrize(
    "text", ["ijkl,jm->imkl", "mj,ijkl->imkl", "ijkl,jm->iklm", "sijk,sjm->ismk", "isjk,mjs->mik", "ijsk,smj->ksmi"]
)
def test_a_small_matrix_on_a_middle_axis_of_a_tensor(text, interpreted):
    extents = {"i": 3, "j": 6, "k": 256, "l": 2, "m": 5, "s": 2}
    a, b = (np.rint(9 * sample([extents[label] for label in labels])) for labels in text.split("->")[0].split(","))
    assert_same(ca.einsum(text, a, b), np.einsum(text, a, b))


@pytest.mark.parametrize("text", ["ijk,jm->imk", "ijk,jm->ikm"])
def test_the_tensor_is_not_copied_for_it(text):
    a, b = np.rint(9 * sample((3, 6, 256))), np.rint(9 * sample((6, 5)))
    left, right = ca.asarray(a), ca.asarray(b)
    with ca.profile() as profile:
        assert_same(ca.einsum(text, left, right), np.einsum(text, a, b))
    assert profile.launches == 1

import inspect
import pickle

import numpy as np
import pytest
import scipy.linalg
from support import sample

import clarray as ca
from clarray import _patching, dropin
from clarray.accel import costs, probes
from clarray.backends.runtime import selection

A, B, V = sample((6, 6), "float64"), sample((6, 6), "float64", seed=1), sample(6, "float64", seed=2)
POSITIVE = A @ A.T + np.eye(6)

CALLS = {
    "cholesky": (POSITIVE,), "cond": (A,), "det": (A,), "dot": (V, V), "eigvalsh": (POSITIVE,), "inv": (A,),
    "einsum": ("ij,j", A, V), "lstsq": (A[:, :3], V), "matmul": (A, B), "matrix_norm": (A,), "matrix_power": (A, 3),
    "matrix_rank": (A,), "multi_dot": ([A, B, V],), "norm": (V,), "pinv": (A,), "qr": (A,), "slogdet": (A,),
    "solve": (A, V), "svdvals": (A,), "tensordot": (A, B), "tensorinv": (A, 1), "tensorsolve": (A, V),
    "vector_norm": (A,), "eigh": (POSITIVE,), "svd": (A,), "lu_factor": (A,), "solve_triangular": (A, V),
    "lu_solve": (scipy.linalg.lu_factor(A), V), "cho_solve": (scipy.linalg.cho_factor(POSITIVE), V),
}  # fmt: skip


def assert_alike(got, expected, signs=True):
    if isinstance(expected, tuple):
        assert getattr(got, "_fields", None) == getattr(expected, "_fields", None)
        for one, other in zip(got, expected, strict=True):
            assert_alike(one, other, signs)
        return
    assert type(got) is type(expected)
    np.testing.assert_allclose(*(each if signs else abs(each) for each in (got, expected)), 1e-12, 1e-12, strict=True)


@pytest.mark.parametrize("name", CALLS)
def test_results_are_numpys(interpreted, name):
    original = next(getattr(module, name) for module in (np, np.linalg, scipy.linalg) if hasattr(module, name))
    assert_alike(getattr(dropin, name)(*CALLS[name]), original(*CALLS[name]), signs=name not in ("eigh", "svd"))


@pytest.mark.parametrize("name", [*costs.FACTORISATIONS, "tensorinv", "tensorsolve", "norm", "matrix_norm"])
def test_single_precision_is_worked_in_double(interpreted, name):
    a = scipy.linalg.hilbert(5).astype("f4")
    b = np.ones(5, "f4")
    rest = {"lstsq": [b], "solve": [b], "tensorsolve": [b], "matrix_power": [-1], "tensorinv": [1]}.get(name, [])
    options = {"ord": -2} if name.endswith("norm") else {}
    results = [getattr(module, name)(a, *rest, **options) for module in (dropin, np.linalg)]
    for got, expected in zip(*(each if isinstance(each, tuple) else [each] for each in results), strict=True):
        np.testing.assert_allclose(abs(got), abs(expected), rtol=1e-6, strict=True)


def test_default_cut_offs_follow_the_type_that_was_given(interpreted):
    a = np.diag([1, 1e-9]).astype("f4")
    assert (dropin.matrix_rank(a), dropin.matrix_rank(a, 1e-12), dropin.matrix_rank(a[0])) == (1, 2, 1)
    for options in ({}, {"rtol": None}, {"rcond": 1e-12}):
        np.testing.assert_allclose(dropin.pinv(a, **options), np.linalg.pinv(a, **options), rtol=1e-6, strict=True)


def test_patch_leaves_factorisations_to_numpy_without_float64(monkeypatch):
    a = np.eye(50, dtype="f4")
    monkeypatch.setattr(selection.current_backend(), "has_double", False)
    assert _patching._pays("matmul", [a, a], 0) and not _patching._pays("inv", [a], 0)


def test_patch_raises_only_where_numpy_does():
    def outcome():
        try:
            return np.linalg.svdvals(np.stack([np.eye(2), [[np.inf, 1], [1, 2]]]))
        except np.linalg.LinAlgError as error:  # as NumPy 2.5 does
            return str(error)

    expected = outcome()
    with dropin.patch(min_flops=0):
        np.testing.assert_array_equal(outcome(), expected)
        with pytest.raises(np.linalg.LinAlgError):
            np.linalg.inv(np.ones((2, 2)))


def test_signatures_are_numpys():
    for name in (*costs.FACTORISATIONS, "multi_dot"):
        ours, numpys = (list(inspect.signature(getattr(module, name)).parameters) for module in (dropin, np.linalg))
        assert ours == numpys, name


def test_matmul_and_solve_on_the_device(budgets):
    a, b = sample((50, 50)) + 9 * np.eye(50), sample((50, 40), seed=1)
    assert_alike(dropin.matmul(a, b), a @ b)
    assert_alike(dropin.solve(a, b), np.linalg.solve(a, b))
    with pytest.raises(np.linalg.LinAlgError):
        dropin.solve(np.zeros((50, 50)), b)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_matmuls_keywords_scalars_and_subclasses(interpreted):
    stack = sample((6, 6, 2))
    for args, options in (
        ((V, V), {}),
        (([[1, 2]], [[3], [4]]), {}),
        ((A, B), {"dtype": "c16"}),
        ((stack, stack), {"axes": [(0, 1), (1, 0), (2, 0)]}),
        ((np.matrix(A), B), {}),
        ((np.matrix(A), B), {"subok": False}),
    ):
        assert_alike(dropin.matmul(*args, **options), np.matmul(*args, **options))
    assert dropin.matmul(A, B, order="F").flags.f_contiguous
    assert_alike(dropin.solve(A, np.matrix(B)), np.linalg.solve(A, np.matrix(B)))
    assert_alike(dropin.inv(np.matrix(A)), np.linalg.inv(np.matrix(A)))


def test_out(interpreted):
    for call in (dropin.matmul, dropin.dot, lambda a, b, out: dropin.einsum("ij,jk", a, b, out=out)):
        out = np.empty((6, 6))
        assert call(A, B, out=out) is out
        assert_alike(out, A @ B)
        with pytest.raises(ValueError):
            call(A, B, out=out[:5])
        with pytest.raises((TypeError, ValueError)):
            call(A, B, out=out.astype(int))


def flops_sent(call):
    with ca.profile() as profile:
        call()
    return profile.flops


def test_patch_sends_large_calls_and_restores_numpy(real_backend):
    if not real_backend.has_double:
        pytest.skip("the device has no float64, so these calls stay with NumPy")
    a, originals = sample((50, 50), "float64"), (np.dot, np.matmul, np.linalg.solve)
    with pytest.raises(KeyError), dropin.patch(min_flops=1e5):
        with dropin.patch():
            assert not flops_sent(lambda: np.dot(a, a))
        kept = np.dot
        for name in ("dot", "matmul"):
            assert flops_sent(lambda name=name: assert_alike(getattr(np, name)(a, a), a @ a)) == 2 * 50**3
        assert flops_sent(lambda: assert_alike(np.linalg.solve(a, a[0]), originals[2](a, a[0])))
        raise KeyError
    assert all(now is before for now, before in zip((np.dot, np.matmul, np.linalg.solve), originals, strict=True))
    assert not flops_sent(lambda: kept(a, a))


def test_patch_leaves_other_calls_to_numpy():
    a = sample((50, 50))
    with dropin.patch(min_flops=1e5):
        for call in (
            lambda: np.dot(A, B),
            lambda: np.dot(2, a),
            lambda: np.dot(a.astype(object), a),
            lambda: np.matmul(a, a, order="F"),
            lambda: np.linalg.inv(a=a),
            lambda: np.linalg.inv(a.tolist()),
        ):
            assert not flops_sent(call)
        assert np.matmul.nin == 2
        assert pickle.loads(pickle.dumps(np.linalg.solve)) is np.linalg.solve
        for lazy in (np.dot(ca.asarray(a), a), np.matmul(ca.asarray(a), a), a @ ca.asarray(a)):
            assert isinstance(lazy, ca.Array)


def test_patch_sends_only_what_is_likely_to_be_faster(monkeypatch):
    def pays(name, *shapes, dtype="f8"):
        return _patching._pays(name, [np.broadcast_to(np.ones((), dtype), shape) for shape in shapes], None)

    backend, large = selection.current_backend(), (4096, 4096)
    monkeypatch.setattr(backend, "has_double", True)
    monkeypatch.setattr(probes, "rates_for", lambda *_: rates)
    rates = costs.Rates()  # those of a large GPU
    rates.host.update(double=2e-12, vectors=1e-11)
    assert pays("matmul", large, large) and pays("solve", large, (4096,)) and pays("svd", (1024, 1024))
    assert not (pays("dot", large, (4096,)) or pays("dot", (300, 300), (300, 300)) or pays("inv", (300, 300)))
    assert not pays("multi_dot", large, large, (4096,))
    rates.device["double"] = rates.host["double"]
    assert not pays("matmul", large, large)
    assert pays("matmul", large, large, dtype="i8")

"""The iterative methods stop where SciPy's do, with the same iterates, and seldom wait."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from support import assert_same, is_since, sample

import clarray as ca
import clarray.scipy.sparse as sp
from clarray.backends import runtime
from clarray.scipy.sparse import linalg

on_interpreter = pytest.mark.usefixtures("interpreted")
SOLVERS = ["cg", "bicgstab", "minres", "gmres"]


def poisson(side, shift=0.0):
    line = scipy.sparse.diags_array([-1.0, 2.0 + shift, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


def problem(name, dtype="float64"):
    a = poisson(9, 0.3) + scipy.sparse.diags_array(np.linspace(0, 3, 81))
    skew = scipy.sparse.triu(a, 1) - scipy.sparse.tril(a, -1)
    a = a + 0.2j * skew if dtype == "complex128" else a + 0.2 * skew if name in ("bicgstab", "gmres") else a
    return a.tocsr().astype(dtype), sample(81, dtype)


def solved(module, name, *arguments, **options):
    seen = []
    x, info = getattr(module, name)(*arguments, callback=lambda x: seen.append(np.array(x)), **options)
    return x, info, np.array(seen)


def assert_as_scipy(name, a, b, **options):
    options = {"callback_type": "pr_norm", **options} if name == "gmres" else options
    x, info, seen = solved(linalg, name, sp.csr_array(a), ca.asarray(b), **options)
    expected, expected_info, expected_seen = solved(scipy.sparse.linalg, name, a, b, **options)
    assert (info, seen.shape) == (expected_info, expected_seen.shape)
    assert_same(x, expected, ulps=1000, scale=1)
    np.testing.assert_allclose(seen, expected_seen, atol=1000 * np.finfo(b.dtype).eps)


@on_interpreter
@pytest.mark.parametrize("name", SOLVERS)
def test_iterates_and_callbacks_are_scipys(name):
    a, b = problem(name)
    jacobi = scipy.sparse.diags_array(1 / a.diagonal())
    for options in [{}, {"rtol": 1e-11}, {"M": jacobi}, {"x0": b[::-1]}, {"maxiter": 3}, {"maxiter": 1}]:
        assert_as_scipy(name, a, b, **options)
    assert_as_scipy(name, a, 0 * b)
    assert_as_scipy(name, a, b[:, None], M=jacobi, x0="Mb")
    assert_as_scipy(name, scipy.sparse.eye_array(81), b)
    if name != "minres":
        assert_as_scipy(name, *problem(name, "complex128"), atol=1e-3)
        assert_as_scipy(name, *problem(name, "float32"), rtol=1e-3)


@on_interpreter
@pytest.mark.filterwarnings("ignore:Casting complex values")  # in SciPy's minres
@pytest.mark.parametrize("name", [*SOLVERS, "lsqr"])
def test_results_have_scipys_types(name):
    is_widened = name == "minres" and not is_since(scipy, "1.18.0")  # by its rotations, which were doubles
    ours, theirs = getattr(linalg, name), getattr(scipy.sparse.linalg, "cg" if is_widened else name)
    a, b = np.diag([4, 5, 6]) + 1, np.arange(3)
    for left, right in ["ff", "fd", "fF", "Ff", "if", "fb"]:
        for given, options in [(b, {}), (0 * b, {}), (b, {"x0": np.ones(3, "f")})]:
            operands = a.astype(left), given.astype(right)
            got, expected = ours(*operands, **options)[0], theirs(*operands, **options)[0]
            assert got.dtype == expected.dtype, (left, right, given, options)


@on_interpreter
def test_particular_options():
    a, b = problem("gmres")
    for kind in ("x", "pr_norm", "legacy"):
        assert_as_scipy("gmres", a, b, restart=4, callback_type=kind)
        assert_as_scipy("gmres", a, b, restart=4, maxiter=2, callback_type=kind)
    assert_as_scipy("minres", *problem("minres"), shift=1.0, check=True, maxiter=12)
    assert_as_scipy("bicgstab", scipy.sparse.csr_array([[0.0, 1], [-1, 0]]), np.array([1.0, 0]))
    a, b = problem("minres", "complex128")
    assert_same(a.toarray() @ linalg.minres(a, b, rtol=1e-14)[0], b, ulps=1e4, scale=1)


@pytest.mark.parametrize("name", ["cg", *(pytest.param(each, marks=pytest.mark.thorough) for each in SOLVERS[1:])])
def test_on_the_device(name):
    assert_as_scipy(name, *problem(name))


@pytest.mark.thorough
def test_complex_and_beyond_the_budget(tiny_budget):
    assert_as_scipy("cg", poisson(24, 2.0).astype(complex), sample(576, "complex128"), maxiter=4)


@on_interpreter
@pytest.mark.parametrize("name", [*SOLVERS, "lsqr"])
def test_iterations_seldom_wait(name, monkeypatch):
    a, waits, fetch = sp.csr_array(poisson(30)), [], runtime.fetch
    monkeypatch.setattr(runtime, "fetch", lambda node: waits.append(node.size) or fetch(node))
    limits = {"lsqr": {"iter_lim": 200, "atol": 0, "btol": 0}, "gmres": {"maxiter": 10, "rtol": 0}}
    options = {"maxiter": 200, "rtol": 0, "M": sp.eye_array(900), "callback": id}
    getattr(linalg, name)(a, sample(900), **limits.get(name, options))
    assert len(waits) < 60
    assert max(waits) < 900


@on_interpreter
def test_operators_may_reuse_their_arrays_and_never_get_nans():
    result = ca.zeros(6)

    def multiply(x):
        assert ca.isfinite(x).all()
        x *= ca.asarray([1, 1, 2, 2, 4, 4])
        result[...] = x
        return result

    for name in SOLVERS:
        x, info = getattr(linalg, name)(linalg.LinearOperator((6, 6), multiply, dtype=float), np.ones(6), rtol=1e-12)
        assert info == 0
        assert_same(x, 1 / np.array([1, 1, 2, 2, 4, 4]), ulps=100)
    with pytest.raises(ValueError, match="read-only"):
        linalg.cg(np.eye(2), np.ones(2), callback=lambda x: x.fill(0))


@on_interpreter
@pytest.mark.parametrize("name", SOLVERS)
def test_a_callback_and_the_users_operators_take_turns(name):
    def history(module):
        (a, b), calls, seen = problem(name), [], []
        M = module.LinearOperator(a.shape, lambda v: calls.append(1) or v, dtype=float)
        options = {"callback_type": "pr_norm"} if name == "gmres" else {}
        getattr(module, name)(a, b, M=M, callback=lambda _: seen.append(len(calls)), **options)
        return seen

    assert history(linalg) == history(scipy.sparse.linalg)


@on_interpreter
def test_a_callback_may_stop_the_solver():
    def stop(x):
        raise StopIteration(x)

    a, b = problem("cg")
    with pytest.raises(StopIteration) as stopped:
        linalg.cg(a, b, callback=stop)
    assert_same(stopped.value.value, scipy.sparse.linalg.cg(a, b, maxiter=1)[0], ulps=10)


@on_interpreter
@pytest.mark.parametrize("shape", [(60, 20), (20, 60)])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_lsqr(shape, dtype):
    a, b = scipy.sparse.csr_array(sample(shape, dtype)), sample(shape[0], dtype, 1)
    for options in [{"atol": 1e-3}, {"damp": 2.0, "iter_lim": 9, "calc_var": True}, {"conlim": 5, "x0": a[:1].data}]:
        x, *numbers, variances = linalg.lsqr(a, b, **options)
        expected, *expected_numbers, expected_variances = scipy.sparse.linalg.lsqr(a, b, **options)
        assert_same([x, variances], [expected, expected_variances], ulps=1000, scale=1)
        np.testing.assert_allclose(numbers, expected_numbers, rtol=1e-11)
    assert linalg.lsqr(a, 0 * b)[1:3] == (0, 0)
    assert linalg.lsqr(a, b, iter_lim=2.0)[1:3] == (7, 2)


@on_interpreter
@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
def test_eigsh(which):
    a = problem("cg")[0] - 2.5 * scipy.sparse.eye_array(81)
    values, vectors = linalg.eigsh(a, 5, which=which)
    assert_same(values, scipy.sparse.linalg.eigsh(a, 5, which=which)[0], ulps=500, scale=8)
    assert_same(sp.csr_array(a) @ vectors, np.asarray(vectors * values), ulps=500, scale=8)
    alone = {"which": which, "return_eigenvectors": False}
    assert_same(linalg.eigsh(a, 5, **alone), scipy.sparse.linalg.eigsh(a, 5, **alone), ulps=500, scale=8)


@on_interpreter
def test_eigsh_finds_repeated_eigenvalues():
    for a in (poisson(12), scipy.sparse.eye_array(30), scipy.sparse.diags_array(np.arange(40.0) // 15)):
        values, vectors = linalg.eigsh(a, 6)
        assert_same(values, np.linalg.eigvalsh(a.toarray())[-6:], ulps=200)
        assert_same(vectors.T @ vectors, np.eye(6), ulps=200, scale=1)


@on_interpreter
def test_more_singular_values_than_the_rank():
    for seed in range(4):
        q = np.linalg.qr(sample((100, 3), seed=seed))[0]
        u, s, _ = linalg.svds(sp.csr_array(q * [1, 2, 3] @ q.T), 5, maxiter=30)
        assert_same([s, u.T @ u], [np.array([0.0, 0, 1, 2, 3]), np.eye(5)], ulps=200, scale=1)


@on_interpreter
def test_few_values_that_repeat_many_times():
    a = scipy.sparse.diags_array(np.arange(200.0) // 20 + 1)
    assert_same(linalg.svds(a, 5)[1], np.full(5, 10.0), ulps=200)
    assert_same(linalg.eigsh(a, 5, which="SA", maxiter=60)[0], np.ones(5), ulps=200)


@on_interpreter
@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1e-22), ("float32", 1e22), ("float64", 1e-30)])
def test_spectra_do_not_depend_on_the_units(dtype, scale):
    a = (problem("cg")[0] * scale).astype(dtype)
    for values in (linalg.eigsh(a, 3)[0], linalg.svds(a, 3)[1]):
        assert_same(values, np.linalg.eigvalsh(a.toarray())[-3:], ulps=200)


@on_interpreter
def test_eigsh_of_transformed_problems():
    a, m = problem("cg")[0], poisson(9, 3.0)
    inverses = {"Minv": np.linalg.inv(m.toarray())}, {"sigma": 0.4, "OPinv": np.linalg.inv((a - 0.4 * m).toarray())}
    for options in [*inverses, *({**inverses[1], "mode": mode} for mode in ("buckling", "cayley"))]:
        assert_same(linalg.eigsh(a, 3, m, **options)[0], scipy.sparse.linalg.eigsh(a, 3, m, **options)[0], ulps=1e3)
    with pytest.warns(ca.HostFallbackWarning, match="eigsh"):
        assert_same(linalg.eigsh(sp.csr_array(a), 2, sigma=0)[0], np.linalg.eigvalsh(a.toarray())[:2], ulps=200)
    with pytest.raises(linalg.ArpackNoConvergence):
        linalg.eigsh(a, 3, which="SM", maxiter=1)


@on_interpreter
@pytest.mark.parametrize("shape", [(50, 30), (30, 50)])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_svds(shape, dtype):
    a = sample(shape, dtype)
    u, s, vh = linalg.svds(sp.csr_array(a), 4)
    assert_same(s, np.linalg.svdvals(a)[3::-1], ulps=100)
    assert_same(a @ vh.conj().T, np.asarray(u * s), ulps=500, scale=10)


@pytest.mark.thorough
def test_spectra_and_least_squares_on_the_device():
    a, b = problem("cg")
    assert_same(linalg.eigsh(a, 2)[0], np.linalg.eigvalsh(a.toarray())[-2:], ulps=200)
    assert_same(linalg.lsqr(a, b, iter_lim=8)[0], scipy.sparse.linalg.lsqr(a, b, iter_lim=8)[0], ulps=1e3, scale=1)


@on_interpreter
def test_the_algebra_of_operators():
    a, x = sample((4, 4), "complex128"), sample((4, 3), "complex128", 1)
    our_a = ca.asarray(a)
    by_functions = linalg.LinearOperator((4, 4), lambda v: our_a @ v, lambda v: our_a.conj().T @ v)
    for op in (by_functions, linalg.aslinearoperator(sp.csr_array(a)), linalg.aslinearoperator(a)):
        pairs = [(op, a), (op.T, a.T), (op.H, a.conj().T), (2j * op - op.T / 2, 2j * a - a.T / 2)]
        for ours, matrix in [*pairs, (op @ op.H, a @ a.conj().T), (op**2, a @ a)]:
            assert ours.dtype == a.dtype
            got = [ours @ x, ours @ x[:, 0], ours.rmatmat(x), ours.rmatvec(x[:, :1]), x.T @ ours]
            adjoint = matrix.conj().T
            assert_same(got, [matrix @ x, matrix @ x[:, 0], adjoint @ x, adjoint @ x[:, :1], x.T @ matrix], 32, 10)
    with pytest.raises(ValueError, match="dimension mismatch"):
        op @ np.ones(3)
    with pytest.raises(NotImplementedError):
        linalg.LinearOperator((2, 2), abs).rmatvec([1, 2])


@on_interpreter
def test_pickles_of_operators_name_public_paths():
    a, b = linalg.aslinearoperator(sp.csr_array(sample((4, 4), "complex128"))), linalg.LinearOperator((4, 4), abs, abs)
    op, x = (2j * a.T - a.H @ b) ** 2, sample(4)
    stored = pickle.dumps(op)
    assert b"_operators" not in stored
    assert_same(pickle.loads(stored) @ x, np.asarray(op @ x))


@on_interpreter
def test_direct_solvers_are_counted_fallbacks():
    theirs, b = problem("cg")
    a, expected = sp.csc_array(theirs), np.linalg.solve(theirs.toarray(), b)
    with pytest.warns(ca.HostFallbackWarning), ca.profile() as profile:
        assert_same(linalg.spsolve(a, ca.asarray(b)), expected, ulps=100, scale=1)
        assert_same(linalg.splu(a).solve(ca.asarray(b)), expected, ulps=100, scale=1)
        assert_same(linalg.factorized(a)(b), expected, ulps=100, scale=1)
        assert_same(linalg.cgs(linalg.aslinearoperator(a) * 1, b, rtol=1e-13)[0], expected, ulps=1e4, scale=1)
    assert profile.fallbacks == 6
    with pytest.warns(ca.HostFallbackWarning, match="LinearOperator of SciPy's"):
        assert linalg.cg(scipy.sparse.linalg.aslinearoperator(theirs), b)[1] == 0

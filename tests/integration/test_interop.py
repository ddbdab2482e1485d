"""The namespace, and clarray arrays in the hands of NumPy and other libraries."""

import io

import numpy as np
import pytest
import scipy
from support import assert_same, check, is_since, output_of, sample

import clarray as ca

on_interpreter = pytest.mark.usefixtures("interpreted")


def test_star_import_and_dir_give_only_public_names():
    names = {}
    exec("from clarray import *", names)
    del names["__builtins__"]
    assert {"array", "linalg", "float32", "config", "roots"} <= set(names) <= set(dir(ca))
    assert not [name for name in names if name.startswith("_") or name in ("ops", "backends", "np", "Any")]
    with pytest.raises(AttributeError, match="import it from numpy"):
        ca.matrix  # noqa: B018
    for name, advice in [("NaN", "np.nan"), ("int", "Python's int")]:
        with pytest.raises(AttributeError, match=advice):
            getattr(ca, name)


@on_interpreter
def test_helpers_that_need_no_data():
    x = ca.ones((3, 2), "f4")
    assert (ca.result_type(x, 1j), ca.common_type(x), ca.min_scalar_type(x)) == (np.complex64, np.float32, np.float32)
    assert (ca.can_cast(x, "f2"), ca.isfortran(x.T), ca.iterable(x), ca.finfo(x).bits) == (False, True, True, 32)
    assert ca.require(x, requirements=["C_CONTIGUOUS", "W"]) is x
    assert ca.require(x, "f8", "F").flags.fnc
    pairs = ca.broadcast(x, [1, 2])
    assert (pairs.shape, list(pairs)) == ((3, 2), [(1, 1), (1, 2)] * 3)
    assert ca.ndarray[int].__origin__ is ca.Array


def test_trapping_floating_point_errors_is_not_ignored():
    with pytest.warns(RuntimeWarning, match="no floating-point errors"):
        ca.errstate(divide="raise")


def test_numpy_functions_run_on_the_device(budgets):
    x = sample((50, 60))
    ours = ca.asarray(x)
    assert_same(np.sum(np.sqrt(np.abs(x - 2 * ours)), axis=1), np.sum(np.sqrt(np.abs(x)), axis=1), ulps=16)


@on_interpreter
def test_numpy_arrays_are_written_in_place():
    def body(xp):
        x, hosts = xp.arange(3.0), np.ones((6, 3))
        hosts[0] += x
        np.add(x, 5, out=hosts[1], where=x > 0)
        np.modf(x / 2, out=(hosts[2], None))
        np.copyto(hosts[3], x)
        np.add.at(hosts[4], [0, 0, 2], x)
        np.put(hosts[5], [2, 1, 0], x)
        return hosts

    with ca.config(fallback="allow"):
        np.testing.assert_array_equal(body(ca), body(np))


@on_interpreter
def test_clarray_functions_write_to_numpy_arrays():
    def body(xp):
        x, hosts = xp.arange(3.0), np.full((8, 3), 4.0)
        row, column = hosts[0], hosts[:3, 1]
        assert xp.add(x, 5, out=row, where=x > 0) is row
        assert xp.cumsum(x, out=column) is column
        xp.fill_diagonal(hosts[3:].T, -1)
        xp.clip(hosts[3], 0, 2, out=hosts[3])
        xp.add.at(hosts[4], [0, 0, 2], x)
        xp.putmask(hosts[5], x > 1, 9)
        xp.copyto(hosts[6:], x)
        with pytest.raises(ValueError, match="read-only"):
            xp.exp(x, out=np.broadcast_to(0.0, 3))
        return hosts

    np.testing.assert_array_equal(body(ca), body(np))
    ca.random.default_rng(1).random(out=(draws := np.zeros(4)))
    assert_same(ca.random.default_rng(1).random(4), draws)
    with pytest.raises(TypeError, match="must be an array, not list"):
        ca.fill_diagonal([[1]], 0)


@on_interpreter
def test_nditer_loses_no_writes():
    x = ca.arange(3)
    assert [int(a + b) for a, b in ca.nditer([x, x])] == [0, 2, 4]
    assert isinstance(ca.nditer(x), ca.nditer)
    assert not isinstance(x, ca.nditer)
    for operands, flags in [(x, ["readwrite"]), ([np.ones(3), x], [["readonly"], ["writeonly"]])]:
        with pytest.raises(TypeError, match="cannot write"):
            ca.nditer(operands, op_flags=flags)


@on_interpreter
@pytest.mark.parametrize("dtype", ["int8", "int64", "float32", "float64", "complex64"])
def test_emath_leaves_the_real_line_only_if_it_must(dtype):
    def body(xp, x):
        others = [getattr(xp.emath, name)(x) for name in ("sqrt", "log", "log2", "log10", "arccos", "arcsin")]
        return [*others, xp.lib.scimath.arctanh(x), xp.emath.logn(3, x), xp.emath.power(x, -2), xp.emath.power(x, 2)]

    for values in ([1, 1], [2, 5], [-3, 4]):
        check(body, np.array(values, dtype), ulps=8, scale=1)


@on_interpreter
def test_series_are_evaluated_on_the_device():
    def body(xp, x, c):
        series = xp.polynomial
        return series.chebyshev.chebval(x, c), series.legendre.legval([0, 1], [1, 2]), series.polynomial.polyval(x, 3)

    with ca.config(fallback="raise"):
        check(body, sample((2, 3)), sample(4))
    with pytest.warns(ca.HostFallbackWarning):
        check(lambda xp, x: xp.polynomial.hermite.hermval(x, x), sample((2, 3)))


@on_interpreter
def test_results_serve_as_numbers_and_bytes():
    def body(xp):
        x = xp.asarray([2.675, 3])
        count = (x > 0).sum()
        return round(x[0], 2), bytes(x), bytes(count), xp.fft.fftfreq(count).tolist()

    assert body(ca) == body(np)


@on_interpreter
def test_updating_a_scalar_result_leaves_its_other_names():
    def body(xp, a):
        linalg = xp.linalg
        kept = [linalg.det(a), linalg.cond(a), linalg.norm(a, 1), a.sum().T, xp.squeeze(a.max()), xp.real(a[0, 0])]
        for value in kept:
            value += 1
        return kept

    check(body, sample((3, 3)), ulps=64)


@on_interpreter
def test_other_array_types_get_their_turn():
    class Other:
        __array_ufunc__ = None

        def __radd__(self, other):
            return "other"

    assert ca.ones(2) + Other() == "other"


@on_interpreter
def test_fallbacks_are_announced_and_counted():
    x = ca.asarray([-4.0, 9])
    with ca.profile() as profile, pytest.warns(ca.HostFallbackWarning, match="numpy.roots") as caught:
        assert_same(ca.roots(x), np.array([2.25]))
    assert (profile.fallbacks, caught[0].filename) == (1, __file__)
    with ca.config(fallback="raise"), pytest.raises(ca.HostFallbackWarning, match="chebder"):
        ca.polynomial.chebyshev.chebder(x)
    with ca.config(fallback="allow"):
        from clarray.polynomial.legendre import leggauss

        assert_same(leggauss(3), np.polynomial.legendre.leggauss(3))
    assert ca.polynomial.Polynomial([1, 2])(x).tolist() == [-7, 19]


@on_interpreter
def test_assertions_take_arrays():
    x = ca.arange(3.0)
    np.testing.assert_allclose(x, [0, 1, 2])
    ca.testing.assert_equal({"x": x, "sum": x.sum()}, {"x": [0, 1, 2], "sum": 3})
    with pytest.raises(AssertionError):
        ca.testing.assert_array_equal(x, x + 1)


@on_interpreter
def test_array_api_entry_points():
    x = ca.arange(3.0)
    info = x.__array_namespace__(api_version=ca.__array_api_version__).__array_namespace_info__()
    assert info.devices() == [info.default_device()] == [x.device]
    assert set(info.dtypes(kind="real floating")) == {"float32", "float64"}
    assert x.to_device(x.device) is ca.asarray(x, device=x.device) is x
    with pytest.raises(ValueError, match="no usable device"):
        ca.zeros(2, device="abacus")
    with pytest.raises(ValueError, match="not supported"):
        x.__array_namespace__(api_version="1999.12")


def test_dlpack_goes_through_the_host():
    x = sample((4, 5), "f4")
    np.testing.assert_array_equal(np.from_dlpack(ca.from_dlpack(x)), x)
    for action in (lambda: ca.from_dlpack(x, copy=False), lambda: np.from_dlpack(ca.asarray(x), copy=False)):
        with pytest.raises(BufferError):
            action()


@on_interpreter
def test_scipy_takes_arrays():
    import scipy.linalg
    import scipy.optimize
    import scipy.sparse
    import scipy.special

    x = sample((4, 4))
    assert_same(scipy.special.erf(ca.asarray(x)), scipy.special.erf(x), ulps=4)
    with pytest.warns(ca.HostFallbackWarning, match="j0"):
        assert_same(scipy.special.j0(ca.asarray(x)), scipy.special.j0(x))
    np.testing.assert_array_equal(scipy.linalg.expm(ca.asarray(x)), scipy.linalg.expm(x))
    unit, ours = scipy.sparse.eye_array(4), ca.asarray(x)
    for matrix in (unit, unit.tocsr(), unit.tocoo(), scipy.sparse.csc_matrix(unit)):
        with pytest.warns(ca.HostFallbackWarning, match="clarray.scipy.sparse"), ca.profile() as profile:
            products = matrix @ ours, ours @ matrix, matrix.dot(ours[0])
        np.testing.assert_equal(products, (x, x, x[0]))
        assert profile.fallbacks == 3
    assert_same([unit + ours, ours - unit], [unit + x, x - unit])
    found = scipy.optimize.minimize(
        lambda p: ca.sum((p - ours[0]) ** 2), ca.zeros(4), jac=lambda p: 2 * (p - ours[0]), method="L-BFGS-B"
    )
    np.testing.assert_allclose(found.x, x[0])


@on_interpreter
def test_pandas_takes_arrays():
    import pandas as pd

    def body(xp):
        x = xp.asarray(sample((20, 3)))
        frame = pd.DataFrame(x, columns=list("abc"))
        frame["d"] = x[:, 0] * 2
        frame["e"] = frame["a"] + x[:, 1]
        frame["f"] = x[:, 1] * pd.Series(x[:, 2])
        frame["g"] = frame["a"] / float(x.sum())
        return frame, pd.DataFrame({"x": x[:, 0], "n": xp.arange(20)}), pd.DataFrame(xp.asarray(frame).T)

    for ours, theirs in zip(body(ca), body(np), strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


@on_interpreter
def test_pandas_objects_align_and_skip_nan():
    import pandas as pd

    prices = pd.Series([1.0, np.nan, 4, 8], list("abcd"))

    def body(xp):
        columns = [xp.log(prices).diff(), xp.maximum(prices, 9 - prices[::-1]), xp.cumsum(prices), xp.round(prices)]
        return pd.concat(columns, axis=1) * xp.mean(prices) + xp.add(xp.ones(1), prices)["a"]

    with pytest.warns(ca.HostFallbackWarning, match="got a Series"):
        pd.testing.assert_frame_equal(body(ca), body(np))
    assert_same(ca.nanmax(prices), np.nanmax(prices))


@on_interpreter
@pytest.mark.thorough
def test_matplotlib_draws_the_same_picture():
    from matplotlib.figure import Figure

    def picture(xp):
        figure, x, image = Figure(dpi=30), xp.asarray(sample(30)), xp.asarray(sample((8, 8)))
        axes = figure.subplots(2, 3).ravel()
        axes[0].plot(xp.arange(30), x)
        axes[0].axhline(x.max())
        axes[0].set_xlim(x.min(), 30)
        axes[1].scatter(x, x * x, c=x, s=abs(x))
        axes[2].imshow(image, vmax=image.max())
        axes[3].hist(x)
        axes[3].hist(image)
        axes[4].contourf(image)
        axes[5].bar(xp.arange(30), x)
        axes[5].fill_between(xp.arange(30), x, x + 1)
        figure.savefig(pixels := io.BytesIO(), format="raw")
        return pixels.getvalue()

    assert picture(ca) == picture(np)


_ESTIMATORS = """
    import numpy as np, sklearn, clarray as ca
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import Ridge

    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    x = rng.standard_normal((90, 6)) + labels[:, None] * np.arange(6) / 3
    for make, y, method in [
        (lambda: Ridge(solver="svd"), x @ np.arange(6), "predict"),
        (lambda: PCA(3, svd_solver="full"), labels, "transform"),
        (lambda: PCA(3, svd_solver="covariance_eigh"), labels, "transform"),
        (LinearDiscriminantAnalysis, labels, "predict_proba"),
        (LinearDiscriminantAnalysis, labels, "predict"),
    ]:
        expected = getattr(make().fit(x, y), method)(x)
        with sklearn.config_context(array_api_dispatch=True):
            got = getattr(make().fit(ca.asarray(x), ca.asarray(y)), method)(ca.asarray(x))
        assert isinstance(got, ca.Array), type(got)
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-11)
    print("fitted")
"""


@pytest.mark.parametrize(
    "where", ["numpy", pytest.param("", marks=[pytest.mark.thorough, pytest.mark.exhaustive], id="device")]
)
@pytest.mark.skipif(not is_since(scipy, "1.14.0"), reason="scikit-learn takes only NumPy's arrays with this SciPy")
def test_scikit_learn_fits_arrays(where):
    choice = {"CLARRAY_DEVICE": where} if where else {}
    assert output_of(_ESTIMATORS, SCIPY_ARRAY_API=1, CLARRAY_FALLBACK="raise", timeout=900, **choice) == "fitted"


def test_writes_through_numpys_own_strided_views_and_iterators_raise():
    x = ca.arange(6.0)
    windows = np.lib.stride_tricks.as_strided(x, (2, 3), (16, 8))
    assert windows.tolist() == [[0, 1, 2], [2, 3, 4]]
    with pytest.raises(ValueError, match="read-only"):
        windows[0] = 9
    assert [float(each) for each in np.nditer(x)] == list(range(6))
    with pytest.raises(ValueError, match="read-only"):
        np.nditer(x, op_flags=["readwrite"])
    with np.nditer(copy := np.asarray(x), op_flags=["readwrite"]) as elements:
        for each in elements:
            each[...] = 1
    assert copy.sum() == 6


@pytest.mark.parametrize("statement", ["frame.loc[:, k] = 0", "frame.loc[k] = 0", "frame[k] = 0"])
@pytest.mark.parametrize("labels", [None, [2, 0, 1]])
def test_pandas_never_adds_a_second_label_for_a_number(statement, labels):
    frame = pytest.importorskip("pandas").DataFrame(np.ones((3, 3)), labels, labels)
    with pytest.raises(TypeError, match=r"number\.item\(\)|0-d array"):
        exec(statement, {"frame": frame, "k": ca.asarray(1)[()]})
    assert frame.to_numpy().tolist() == np.ones((3, 3)).tolist()


def test_a_series_is_assigned_to_at_a_clarray_label():
    pd = pytest.importorskip("pandas")
    series, label = pd.Series([1.0, 2.0, 3.0]), ca.asarray([1.0, 5.0, 2.0]).argmax()
    series[label] = 7
    series.loc[label + 1] = 8
    pd.testing.assert_series_equal(series, pd.Series([1.0, 7.0, 8.0]))


def test_dense_arrays_meet_sparse_ones_as_in_numpy():
    def updated(xp):
        total, vector = xp.ones((2, 2)), xp.ones(2)
        total += unit
        total -= 3 * unit
        vector @= unit
        return np.asarray(total), np.asarray(vector), xp.shape(unit), xp.ndim(unit), xp.size(unit), xp.size(unit, 0)

    unit = 2 * scipy.sparse.eye_array(2).tocsr()
    with pytest.warns(ca.HostFallbackWarning) as caught:
        np.testing.assert_equal(updated(ca), updated(np))
    assert {each.filename for each in caught} == {__file__}

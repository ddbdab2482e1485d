"""Data that no device holds, NumPy's own arrays as operands, and writes that must not be lost."""

import ctypes
import gc
import operator
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from fractions import Fraction

import numpy as np
import pytest
from support import assert_same, output_of

import clarray as ca

pytestmark = [pytest.mark.usefixtures("interpreted"), pytest.mark.filterwarnings("ignore:the matrix subclass")]


class Metres(np.ndarray):
    """A subclass with rules of its own, as arrays with units are."""

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return getattr(ufunc, method)(*map(np.asarray, inputs), **kwargs).view(Metres)


def evaluated(xp, text):
    names = {
        "np": np,
        "Fraction": Fraction,
        "timedelta": timedelta,
        "x": xp.asarray([1, 0, 2]),
        "square": xp.asarray([[1.0, 2], [3, 5]]),
        "words": np.array(["b", "a", "b"]),
        "days": np.array(["2026-01-01", "2026-03-01", "2025-12-24"], "M8[D]"),
        "rows": np.array([(2, 1.0), (1, 2.0), (1, 0.0)], [("a", "i4"), ("b", "f8")]),
        "objects": np.array([3, 2**70, 1], object),
        "swapped": np.array([3, 1, 2], np.dtype("i4").newbyteorder()),
        "masked": np.ma.masked_less([3.0, 0, 2], 1),
        "matrix": np.matrix([[1.0, 2], [3, 4]]),
        "metres": np.arange(3.0).view(Metres),
    }
    return eval(text, {"xp": xp, **names})


def described(value):
    if isinstance(value, tuple):
        return [described(each) for each in value]
    return type(value), np.asarray(value).dtype.str, repr(value)


FALLBACKS = """
xp.array(["a", "bc"]); xp.asarray([None, x.size]); xp.array([x.sum(), "a"]); xp.array([[1], [2, 3]], dtype=object)
xp.empty(2, object); xp.zeros(2, "M8[s]"); xp.full(2, "a"); xp.ones(2, rows.dtype); xp.zeros_like(words)
xp.arange("2026-01", "2026-04", dtype="M8[M]"); xp.arange(days[2], days[0]); xp.ones(2, np.longdouble)
xp.unique(words, return_counts=True); xp.where(x, "yes", "no"); np.where(x, "yes", "no"); xp.isin(words, ["a"])
xp.sort(rows, order="b"); xp.lexsort((x, words)); xp.take(words, x); xp.concatenate([x, words]); xp.c_[x, words]
xp.select([x > 1, x > 0], ["high", "low"], "none"); xp.diff(days); xp.max(days); xp.searchsorted(days[:2], days)
xp.maximum(days, days[0]); xp.maximum.accumulate(days); xp.add.reduce(objects); xp.subtract.outer(days, x)
days + x; x + days[0]; x * objects; x @ objects; x == words; x.dot(objects); x.sum(dtype=object); xp.fft.fftshift(words)
x.astype(str); x.astype("m8[s]"); x.view("M8[D]"); x.astype(swapped.dtype); xp.astype(x, swapped.dtype)
xp.arange(3, dtype=swapped.dtype); xp.eye(2, dtype=swapped.dtype); xp.linspace(0, 4, 3, dtype=swapped.dtype)
xp.asarray(swapped); xp.array(object=swapped); xp.sort(swapped); xp.ones_like(swapped); x.view(swapped.dtype)
xp.stack([x, x], dtype=swapped.dtype); xp.asarray(x, swapped.dtype)
xp.mean(masked); xp.asanyarray(masked); x + masked; xp.add(x, masked); np.add(x, masked)
matrix * square; square * matrix; square @ matrix; matrix + square; (square - matrix) ** 2
xp.linalg.inv(matrix); xp.vstack([matrix, square]); np.dot(square, matrix); xp.dot(square, matrix); xp.exp(matrix)
x * metres; xp.sqrt(metres); square[x[:2] >= 0] * matrix; x[x >= 0] * masked; xp.emath.sqrt(masked)
xp.block([[matrix, square]]); xp.compress(x, swapped); xp.extract(x, swapped); xp.choose(x, swapped)
x * Fraction(1, 3); timedelta(days=1) * x.sum(); xp.array_equal(x, np.array([1, 0, 2], object))
"""


@pytest.mark.parametrize("text", FALLBACKS.strip().replace("\n", "; ").split("; "))
def test_what_no_device_holds_gets_numpys_answer_as_one_fallback(text):
    with ca.profile() as profile, pytest.warns(ca.HostFallbackWarning) as caught:
        got = evaluated(ca, text)
    assert described(got) == described(evaluated(np, text))
    places = [each.filename for each in caught if each.category is ca.HostFallbackWarning]
    assert (profile.fallbacks, places) == (1, ["<string>"])
    with ca.config(fallback="raise"), pytest.raises(ca.HostFallbackWarning):
        evaluated(ca, text)


@pytest.mark.parametrize(
    "text",
    [
        *("x + swapped", "xp.sum(swapped)", "xp.asarray(swapped, 'i4')", "xp.asarray(matrix)"),
        *("xp.asarray(['1.5'], float)", "xp.asarray(days, 'i8')", "square.__iadd__(matrix)"),
    ],
)
def test_plain_numbers_still_reach_the_device(text):
    assert_same(evaluated(ca, text), evaluated(np, text))


def test_a_fallback_writes_to_arrays_of_either_library():
    def body(xp):
        x, days, words = xp.arange(3), np.zeros(3, "M8[D]"), np.array(["a", "b", "c"])
        days += x
        xp.put(words, x[:2], "z")
        assert xp.add(x, np.ones(3, object), out=x, casting="unsafe") is x
        return x.tolist(), days.tolist(), words.tolist()

    with ca.config(fallback="allow"):
        assert body(ca) == body(np)


VIEWS = """
xp.reshape(h, 6); xp.ravel(a=h); xp.transpose(h); xp.permute_dims(h); xp.swapaxes(h, 0, 1); xp.moveaxis(h, 0, 1)
xp.rollaxis(h, 1); xp.matrix_transpose(h); xp.linalg.matrix_transpose(h); xp.expand_dims(h, 0); xp.squeeze(h[:1])
xp.flip(h); xp.fliplr(h); xp.flipud(h); xp.rot90(h); xp.real(h); xp.imag(h); xp.trim_zeros(h[0]); xp.unstack(h)[1]
xp.array_split(h, 2, 1)[0]; xp.split(h, xp.asarray([1]))[1]; np.split(h, xp.asarray([1]))[1]; xp.hsplit(h, 3)[1]
xp.vsplit(h, 2)[1]; xp.dsplit(h[None], 3)[2]; xp.atleast_3d(h); xp.atleast_2d(xp.ones(1), h[0])[1]
xp.broadcast_arrays(xp.ones(3), h)[1]; np.atleast_1d(h, xp.ones(1))[0]; xp.einsum('ii->i', h[:, :2])
xp.lib.stride_tricks.sliding_window_view(h[0], 2, writeable=True)[1]; xp.meshgrid(h[0], copy=False, sparse=True)[0]
xp.einsum('ij->ji', h, optimize=True); xp.einsum(h[:, :2], [0, 0], [0]); xp.einsum(h, [1, 0])
"""


@pytest.mark.parametrize("text", VIEWS.strip().replace("\n", "; ").split("; "))
def test_a_view_of_a_numpy_array_writes_through(text):
    def body(xp):
        host = np.arange(6.0).reshape(2, 3) + 0j
        view = eval(text, {"xp": xp, "np": np, "h": host})
        view += np.arange(1, view.size + 1).reshape(view.shape)
        return host

    np.testing.assert_array_equal(body(ca), body(np))


def test_read_only_views_of_a_numpy_array_follow_it():
    host = np.full((2, 2), np.nan)
    views = [ca.diagonal(host), ca.diag(host), ca.broadcast_to(host, (3, 2, 2))]
    with pytest.warns(ca.HostFallbackWarning, match="in place"):
        ca.nan_to_num(host, copy=False, nan=4)
    assert all((each == 4).all() for each in views)
    on_host, on_device = ca.broadcast_arrays(host, ca.arange(2))
    assert on_host is host
    assert_same(on_device, np.array([[0, 1], [0, 1]]))
    assert_same([ca.einsum("ij->i", host), ca.einsum(host, [0, 1], [0])], [np.full(2, 8.0)] * 2)


def _put_row(x, j):
    x[j // 2 : j // 2 + 1][0, j % 2] = 1


WRITES = {
    "element": lambda x, j: operator.setitem(x, divmod(j, 2), 1),
    "view": _put_row,
    "in place": lambda x, j: operator.iadd(x.ravel()[j : j + 1], 1),
    "indices": lambda x, j: operator.setitem(x.ravel(), [j], 1),
    "flat": lambda x, j: operator.setitem(x.flat, j, 1),
    "put": lambda x, j: ca.put(x, [j], 1),
    "put_along_axis": lambda x, j: ca.put_along_axis(x.ravel(), np.array([j]), 1, 0),
    "at": lambda x, j: ca.add.at(x.ravel(), [j], 1),
    "where": lambda x, j: ca.add(x, 1, out=x, where=ca.arange(x.size).reshape(x.shape) == j),
    "copyto": lambda x, j: ca.copyto(x.ravel(), 1, where=ca.arange(x.size) == j),
    "putmask": lambda x, j: ca.putmask(x, ca.arange(x.size) == j, 1),
    "real part": lambda x, j: operator.setitem(x.view("c8").real if j % 2 else x.view("c8").imag, j // 2, 1),
}


@pytest.mark.parametrize("name", WRITES)
def test_threads_that_write_separate_elements_lose_none(name):
    def write_all(start):
        with ca.config(device="numpy"):
            for j in range(start, x.size, 4):
                WRITES[name](x, j)

    x, interval = ca.zeros((100, 2), "f4"), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write_all, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert_same(x, np.ones((100, 2), "f4"))


def test_a_librarys_write_to_its_output_raises():
    import scipy.ndimage

    x = ca.asarray([0.0, 0, 9, 0, 0])
    for action in (
        lambda: scipy.ndimage.uniform_filter1d(x, 3, output=x),
        lambda: scipy.ndimage.gaussian_filter(np.ones(5), 1, 0, x),
        lambda: scipy.ndimage.binary_dilation(x, output=ca.zeros(5, bool)),
        lambda: scipy.ndimage.binary_fill_holes(np.ones(5), output=ca.zeros(5, bool)),
        lambda: scipy.ndimage.label(np.ones(5), output=ca.zeros(5, "i4")),
        lambda: scipy.ndimage.morphological_gradient(np.ones(5), 3, output=x),
        lambda: scipy.ndimage.distance_transform_edt(np.arange(5), distances=x),
    ):
        with pytest.raises(TypeError, match="cannot write to a clarray array"):
            action()
    np.testing.assert_array_equal(scipy.ndimage.uniform_filter1d(x, 3, output=np.empty(5)), [0, 3, 3, 3, 0])


def test_a_librarys_input_may_be_named_as_others_name_an_output():
    library = {"__name__": "skimage.transform", "np": np}
    exec("def estimate(src, dst): return np.asarray(dst) - np.asarray(src)", library)
    assert library["estimate"](ca.ones(2), ca.full(2, 3)).tolist() == [2, 2]


@pytest.mark.parametrize("name", ["mean", "std", "var"])
def test_a_numpy_arrays_method_finishes_its_output(name):
    method, out = getattr(np.arange(6.0).reshape(3, 2), name), ca.zeros(2)
    assert method(0, out=out) is out
    assert_same(out, method(0))
    assert not isinstance(out, np.ndarray)


@pytest.mark.filterwarnings("ignore:Treating an array-like")
def test_pandas_takes_a_mask_for_a_mask():
    pd = pytest.importorskip("pandas")
    frame, mask = pd.DataFrame({"a": [5, 6, 7, 8]}), ca.arange(4) > 1
    assert frame.iloc[mask].a.tolist() == frame[mask].a.tolist() == frame.a[mask].tolist() == [7, 8]
    assert frame.index[mask].tolist() == [2, 3]
    frame.loc[mask, "a"] = 0
    assert frame.a.tolist() == [5, 6, 0, 0]
    square = pd.DataFrame(np.zeros((4, 4)))
    square.iloc[mask, ca.arange(2)] = 1
    assert square.to_numpy().tolist() == [[0] * 4] * 2 + [[1, 1, 0, 0]] * 2
    with pytest.warns(ca.HostFallbackWarning):
        assert (ca.sum(pd.array([2, None, 1], "Int64")), ca.max(pd.Index([1, np.nan]))) == (3, 1)


NUMBERS = {
    "f8": [np.nan, -np.inf, 127.9, 128, -128.9, -129, 2.0**63, -(2.0**63)],
    "f2": [np.inf, 300, 5],
    "i8": [127, 128, -128, -129],
    "u8": [127, 2**63],
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("target", ["i1", "i8"])
@pytest.mark.parametrize("source", NUMBERS)
def test_one_number_that_does_not_fit_integers_is_refused(source, target):
    def outcomes(xp, number):
        a = xp.ones(2, target)
        for value in (xp.asarray([number], source).max(), np.dtype(source).type(number)):
            for action in (lambda v: operator.setitem(a, 0, v), a.fill, lambda v: xp.array([v, a[0]], target)):
                try:
                    action(value)
                except (ValueError, OverflowError) as error:
                    yield type(error)
                yield a.tolist()

    for number in NUMBERS[source]:
        assert list(outcomes(ca, number)) == list(outcomes(np, number)), number


def test_readers_and_writers_can_be_sent_to_other_processes():
    for function in (ca.loadtxt, ca.fromfile, ca.savez):
        assert pickle.loads(pickle.dumps(function)) is function


def test_only_a_copy_of_an_output_is_read_only():
    def converted(array):
        return np.asarray(array)

    def double(a, out):
        assert converted(a).flags.writeable
        assert np.array(out).flags.writeable
        assert out.to_numpy().flags.writeable
        converted(out)[...] = 2 * converted(a)

    with pytest.raises(ValueError, match="read-only"):
        double(ca.ones(2), ca.zeros(2))


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffle_repeats_no_rows():
    x = ca.arange(20).reshape(10, 2)
    for source in (np.random.default_rng(0), np.random.RandomState(0)):
        with pytest.raises(TypeError, match="repeat rows"):
            source.shuffle(x)
        source.shuffle(x[:, 0])
    x[0] = x[1]
    assert x[:, 1].tolist() == [3, *range(3, 20, 2)]


def test_resize_finds_views_that_the_collector_has_set_aside():
    x = ca.arange(4)
    tail = x[2:]
    gc.freeze()
    try:
        with pytest.raises(ValueError, match="has views"):
            x.resize(1)
        x.resize(1, refcheck=False)
        assert gc.get_freeze_count() > 1000
    finally:
        gc.unfreeze()
    assert_same([x, tail], [np.arange(1), np.arange(2, 4)])


def test_a_dlpack_export_says_that_it_is_a_copy():
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for copy in (None, True):
        capsule = ca.ones(3).__dlpack__(max_version=(1, 0), copy=copy)
        after_version_and_two_pointers = 8 + 2 * ctypes.sizeof(ctypes.c_void_p)
        flags = ctypes.c_uint64.from_address(
            pointer_of(capsule, b"dltensor_versioned") + after_version_and_two_pointers
        )
        assert flags.value == 2  # copied, and not read-only


def test_import_needs_no_name_that_numpy_may_drop():
    code = """
        import numpy as np, numpy.ma, numpy.testing, numpy.polynomial
        dropped = "typename mintypecode sctypeDict ScalarType getbufsize index_exp fix matrix row_stack".split()
        for name in filter(np.__all__.__contains__, dropped):
            delattr(np, name)
            np.__all__.remove(name)
        import clarray as ca
        from clarray import *
        ca.config(device="numpy")
        print(hasattr(ca, "typename"), ndindex is np.ndindex, fix(asarray(2.5)))
    """
    assert output_of(code) == "False True 2.0"

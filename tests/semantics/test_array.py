"""The attributes, methods and Python protocols of `Array`."""

import copy
import io
import itertools
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import DTYPES, assert_same, check, quick, sample

import clarray as ca

on_interpreter = pytest.mark.usefixtures("interpreted")


def test_flags_are_numpys():
    for make in (lambda x: x, lambda x: x.T, lambda x: x[::2], lambda x: x[0], lambda x: x.diagonal(), lambda x: x[:0]):
        ours, theirs = make(ca.ones((4, 4))).flags, make(np.ones((4, 4))).flags
        assert repr(ours) == repr(theirs)
        assert [ours[key] for key in ("C", "F_CONTIGUOUS", "W")] == [theirs[key] for key in ("C", "F_CONTIGUOUS", "W")]


def test_read_only_arrays_refuse_writes():
    x = ca.zeros(3)
    x.flags.writeable = False
    for target in (x, x[1:]):
        with pytest.raises(ValueError, match="read-only"):
            target += 1
        with pytest.raises(ValueError, match="read-only"):
            target[1:] = target[1:]
    with pytest.raises(ValueError, match="WRITEABLE"):
        x[1:].setflags(write=True)
    x.setflags(write=True)
    x[0] = 1


@on_interpreter
def test_setting_the_shape_keeps_views_alive():
    def body(xp, x):
        tail = x[2:]
        x.shape = (3, -1)
        tail.shape = (5, 2)
        tail[0] = 99
        return x, tail

    check(body, np.arange(12))
    with pytest.raises(AttributeError, match="Incompatible shape"):
        ca.ones((3, 4)).T.shape = 12


@on_interpreter
def test_resize():
    x = ca.arange(4)
    x.resize(2, 3)
    assert_same(x, np.array([[0, 1, 2], [3, 0, 0]]))
    row = x[1]
    with pytest.raises(ValueError, match="has views"):
        x.resize(2)
    x.resize(2, refcheck=False)
    assert_same([x, row], [np.arange(2), np.array([3, 0, 0])])


@on_interpreter
def test_views_as_every_other_type():
    for source, target in itertools.product(DTYPES, DTYPES[1:]):
        check(lambda xp, x, target=target: x.view(target), sample((3, 16), source))
    with pytest.raises(ValueError, match="divisor"):
        ca.ones(3, "u1").view("u2")
    with pytest.raises(ValueError, match="read-only"):
        ca.broadcast_to(ca.ones(1), 3).view("i8")[0] = 1


@on_interpreter
def test_views_as_other_types_follow_writes_and_pass_them_on():
    def body(xp, x):
        bits, pairs, raw = x.view("u8"), x[1:].view("c16"), x[:, 2:4].view("u1")
        seen = [bits.copy()]
        x += 1
        seen += [bits.copy(), pairs.copy()]
        bits[0] ^= 1 << 63
        pairs.imag[0] = 7
        pairs.real.view("i8")[1, 1] = 0
        raw[2, 7] = 64
        flags = x > 0
        flags.view("u1")[0] = 1
        assert (xp.shares_memory(x, raw), xp.shares_memory(x[0], pairs.imag), raw.base is x) == (True, False, True)
        return [*seen, x, bits, pairs, raw, flags]

    check(body, sample((3, 6), "f8"))


@pytest.mark.parametrize(
    "types", quick(["f4 i4", "f8 u1", "u2 f8", "f2 i2", "c8 f4", "f8 c16", "c16 f2"], "f4 i4", "f8 u1")
)
def test_views_as_other_types_on_the_device(budgets, types):
    source, target = types.split()
    check(lambda xp, x: x.view(target), sample((90, 64), source))


@on_interpreter
def test_methods_take_numpys_arguments():
    def body(xp, x):
        y = x.copy()
        y.sort(axis=0)
        return x.astype(dtype="f4", subok=False), x.compress([True, False, True], axis=0), x.clip(min=0), y, x.view()

    with ca.config(fallback="allow"):
        check(body, sample((3, 4)))
        check(lambda xp, x: x.byteswap(), sample(4, "i4"))


@on_interpreter
def test_bytes_and_files(tmp_path):
    x = sample((3, 4), "f4")
    for order in "CFA":
        assert ca.asarray(x).T.tobytes(order) == x.T.tobytes(order)
    ca.asarray(x).tofile(tmp_path / "raw")
    ca.asarray(x).dump(tmp_path / "pickle")
    ca.savetxt(tmp_path / "text", ca.asarray(x))
    ca.savez(tmp_path / "archive", x=ca.asarray(x))
    assert_same(ca.fromfile(tmp_path / "raw", "f4"), x.ravel())
    assert_same(pickle.loads((tmp_path / "pickle").read_bytes()), x)
    assert_same(ca.loadtxt(tmp_path / "text", "f4"), x)
    assert_same(ca.frombuffer(x.tobytes(), "f4"), x.ravel())
    assert_same(ca.fromiter(range(3), int), np.arange(3))
    with pytest.warns(ca.HostFallbackWarning, match="cannot hold"):
        assert ca.loadtxt(io.StringIO("a b"), str).tolist() == ["a", "b"]
    with np.load(tmp_path / "archive.npz") as archive:
        np.testing.assert_array_equal(archive["x"], x)


@on_interpreter
def test_scalars_serve_as_python_numbers():
    count, half = ca.arange(3).sum(), ca.asarray([2.5])[0]
    assert ([0] * count, list(range(count)), "abcd"[count], {3: "found"}[count]) == ([0] * 3, [0, 1, 2], "d", "found")
    assert (math.floor(half), math.ceil(half), math.trunc(half), round(half), half.is_integer()) == (2, 3, 2, 2, False)
    assert (f"{half:.2f} {count:3d} {half}", half.as_integer_ratio()) == ("2.50   3 2.5", (5, 2))
    assert set(ca.arange(40) % 2) == {0, half.astype(int) - 1}
    assert [ca.isscalar(each) for each in (half, half.copy(), ca.zeros(()), 1)] == [True, True, False, True]
    with pytest.raises(TypeError, match="unhashable"):
        hash(ca.zeros(()))


@on_interpreter
def test_comparing_with_what_is_no_number():
    check(lambda xp, x: [x == None, x != None, x == "auto"], np.ones(3))  # noqa: E711


def test_iteration_fetches_once_and_sees_writes():
    x = ca.asarray(np.arange(100.0))
    with ca.profile() as profile:
        assert [float(each) for each in x] == list(range(100))
    assert profile.launches == 0
    with ca.config(device="numpy"):

        def body(xp, x):
            for index, value in enumerate(x[:-1]):
                x[index + 1] += value
            return x

        check(body, np.arange(30))


@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (2000,), (40, 50), (3, 700)])
@pytest.mark.parametrize("dtype", ["float64", "int8", "complex64"])
def test_printing_is_numpys(interpreted, shape, dtype):
    x = sample(shape, dtype)
    assert str(ca.asarray(x)) == str(x)
    assert repr(ca.asarray(x)).removeprefix("Array") == repr(x).removeprefix("array") or np.__version__ < "2.2"
    options = {"precision": 2, "separator": ";", "threshold": 100, "edgeitems": 2}
    assert ca.array2string(ca.asarray(x), **options) == np.array2string(x, **options)


def test_printing_fetches_only_what_is_shown():
    x = ca.asarray(sample((300, 300)))
    with ca.profile() as profile:
        str(x)
    assert profile.bytes_to_host <= 6 * 6 * 8


@on_interpreter
@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
def test_copies_and_pickles_are_independent(protocol):
    x = ca.asarray(sample((3, 4)))
    for original in (x, x.T, x[::2], x.sum(), ca.zeros(())):
        for duplicate in (pickle.loads(pickle.dumps(original, protocol)), copy.copy(original), copy.deepcopy(original)):
            expected = ca.asnumpy(original)
            assert_same(duplicate, expected)
            assert (ca.isscalar(duplicate), ca.isfortran(duplicate)) == (ca.isscalar(original), ca.isfortran(original))
            duplicate += 1
            assert_same(original, expected)
    assert pickle.loads(pickle.dumps([ca.add, ca.sum, x.device])) == [ca.add, ca.sum, x.device]


def test_a_pickle_of_the_first_format_opens():
    matrix, scalar = pickle.loads((Path(__file__).parents[1] / "compat/6f0f59f/first_array.pickle").read_bytes())
    assert_same([matrix, scalar], [np.arange(6, dtype="f4").reshape(2, 3), np.int64(7)])


def test_a_pickle_of_a_later_format_asks_for_an_upgrade():
    with pytest.raises(ValueError, match="upgrade"):
        ca.zeros(1).__setstate__({"format": 99})


def test_nested_lists_of_arrays_stay_on_the_device(budgets):
    x = sample(3000, "f4")
    ours = ca.asarray(x)
    with ca.profile() as profile:
        joined = ca.array([[ours, -ours], (x, ours)])
        ca.evaluate(joined)
    assert profile.bytes_to_host == 0 or profile.peak_device_bytes < 2**17
    assert_same(joined, np.array([[x, -x], (x, x)]))
    with ca.config(device="numpy"):
        check(lambda xp, x: [xp.array([x[0], 2, x.max()]), xp.zeros_like([x, x]), xp.sum([x, x], 0)], x[:4])


@pytest.mark.parametrize("kind", ["f2", "?"])
def test_a_write_through_a_view_as_another_type_leaves_the_other_bytes(kind):
    def body(xp):
        words = xp.asarray([0x7C01, 0xFE55, 0x0203, 0x8000, 0xFFFF], "u2")  # among them NaNs with payloads
        words.view(kind)[3] = 0
        return words

    assert_same(body(ca), body(np))

import errno
import io
import os
import pickle
import sys
import tempfile
import threading

import numpy as np
import pytest
from support import assert_same, output_of, sample

import clarray as ca

pytestmark = pytest.mark.usefixtures("budgets")


@pytest.mark.parametrize("mode", [None, "r", "c"])
@pytest.mark.parametrize("order", "CF")
def test_load_in_either_order(tmp_path, mode, order):
    x = sample((70, 90))
    np.save(tmp_path / "x.npy", x.copy(order))
    loaded = ca.load(tmp_path / "x.npy", mmap_mode=mode)
    assert_same([loaded, loaded[5:, ::2] * 2, loaded.reshape(-1)[100:]], [x, x[5:, ::2] * 2, x.reshape(-1)[100:]])


def test_a_large_map_is_borrowed_and_never_written(tmp_path, tiny_budget):
    path = tmp_path / "x.npy"
    np.save(path, sample((70, 90)))
    with ca.profile() as profile:
        borrowed, private = ca.asarray(np.load(path, mmap_mode="r")), ca.load(path, mmap_mode="c")
    assert profile.bytes_to_device == 0
    with pytest.raises(ValueError, match="read-only"):
        borrowed[0] = 1
    private[0] = 1
    assert float(private[0].sum()) == 90
    assert_same(borrowed, sample((70, 90)))


def test_a_writable_map_is_copied(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "f8", (3000,))
    x = ca.asarray(mapped)
    mapped[:] = 1
    assert_same(x, np.zeros(3000))


@pytest.mark.parametrize(
    "host", [sample((70, 90), "c8").T, sample(()), sample((0, 3)), sample(9000, bool)], ids=np.shape
)
def test_numpy_and_clarray_read_what_is_saved(tmp_path, host):
    ca.save(tmp_path / "x", ca.asarray(host))
    assert_same(ca.load(tmp_path / "x.npy"), host)
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), host, strict=True)
    stream = io.BytesIO()
    ca.save(stream, host)
    stream.seek(0)
    assert_same(ca.load(stream), host)


def test_saving_over_the_file_that_is_being_read(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, sample((70, 90)))
    ca.save(path, ca.load(path, mmap_mode="r") + 1)
    np.testing.assert_array_equal(np.load(path), sample((70, 90)) + 1)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "x.npy"
    np.save(path, np.arange(5))
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"cannot save 23.44 KiB.*x\.npy"):
        ca.save(path, ca.ones(3000))
    np.testing.assert_array_equal(np.load(path), np.arange(5))
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_dump_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    ca.asarray(sample(100)).dump(path := tmp_path / "x.pickle")
    monkeypatch.setattr(ca.Array, "__getstate__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ca.ones(3).dump(path)
    assert_same(pickle.loads(path.read_bytes()), sample(100))


@pytest.mark.parametrize("savez", [ca.savez, ca.savez_compressed, np.savez])
def test_a_failed_archive_leaves_the_old_one_whole(tmp_path, savez):
    savez(tmp_path / "state", x := ca.asarray(sample(100)), step=3)
    with pytest.raises((pickle.PicklingError, AttributeError)):
        savez(tmp_path / "state", x, step=4, rule=lambda: None)
    with np.load(tmp_path / "state.npz") as state:
        np.testing.assert_array_equal(state["arr_0"], sample(100))
        assert state["step"] == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which maps can be written")
def test_a_writable_map_stays_tied_to_a_file_that_is_saved(tmp_path):
    mapped = np.lib.format.open_memmap(path := tmp_path / "x.npy", "w+", "f8", (3,))
    ca.save(path, ca.asarray([1.0, 2.0, 3.0]))
    mapped[0] = 7
    assert list(mapped) == list(np.load(path)) == [7, 2, 3]
    ca.save(path, ca.asarray([5.0]))  # which would cut the map short
    assert (list(mapped), list(np.load(path))) == ([7, 2, 3], [5])


def test_save_keeps_permissions_and_attributes(tmp_path):
    np.save(path := tmp_path / "x.npy", np.arange(5))
    path.chmod(0o640)
    try:
        os.setxattr(path, "user.origin", b"probe 7")  # an access list is such an attribute too
    except (AttributeError, OSError):
        pytest.skip("this file system has no extended attributes")
    ca.save(path, np.arange(3))
    assert (path.stat().st_mode & 0o777, os.getxattr(path, "user.origin")) == (0o640, b"probe 7")


def test_files_that_cannot_be_arrays(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.arange(100))
    whole = path.read_bytes()
    for content in (b"", whole[:20], whole[:-8], whole.replace(b"(100,)", b"(100, "), pickle.dumps([1])):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"x\.npy"):
            ca.load(path)
    np.save(path, np.array([None]))
    with pytest.raises(ValueError, match="allow_pickle"):
        ca.load(path)
    path.write_bytes(pickle.dumps([1]))
    assert ca.load(path, allow_pickle=True) == [1]


@pytest.mark.parametrize("mode", [None, "r"])
@pytest.mark.parametrize("dtype", [">f8", "U3", "M8[D]", [("x", "f8"), ("π", "i1")]], ids=str)
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_data_that_no_device_holds_stays_numpys(tmp_path, mode, dtype):
    path, host = tmp_path / "x.npy", np.arange(6).astype(dtype)
    ca.save(path, host)
    with ca.profile() as profile, pytest.warns(ca.HostFallbackWarning, match="numpy.load"):
        loaded = ca.load(path, mode)
    assert (isinstance(loaded, np.ndarray), profile.fallbacks) == (True, 1)
    np.testing.assert_array_equal(loaded, host, strict=True)


@pytest.mark.parametrize(
    "read",
    [
        lambda xp, path: xp.loadtxt(path, str, delimiter=","),
        lambda xp, path: xp.loadtxt(path, "M8[D]", delimiter=",", skiprows=1, usecols=0),
        lambda xp, path: xp.genfromtxt(path, None, delimiter=",", names=True),
        lambda xp, path: xp.fromfile(path, ">i2"),
    ],
    ids=["strings", "dates", "records", "big-endian"],
)
def test_readers_leave_such_data_to_numpy(tmp_path, read):
    (path := tmp_path / "x.csv").write_bytes(b"day,town,rain\n2026-01-01,Oslo,1.5\n2026-01-02,Rome,0.0\n")
    with pytest.warns(ca.HostFallbackWarning):
        np.testing.assert_array_equal(read(ca, path), read(np, path), strict=True)


def test_load_takes_numpys_keywords(tmp_path):
    ca.save(path := tmp_path / "x.npy", {"rate": 3})
    with pytest.warns(ca.HostFallbackWarning):
        assert ca.load(path, None, True, True, "latin1").item() == {"rate": 3}
    with pytest.raises(ValueError, match="allow_pickle"):
        ca.save(path, {"rate": 4}, allow_pickle=False)
    assert np.load(path, allow_pickle=True).item() == {"rate": 3}
    np.save(path, np.arange(3))
    assert_same(ca.load(path, encoding="latin1", fix_imports=False, max_header_size=200), np.arange(3))
    with pytest.raises(ValueError, match="max_header_size"):
        ca.load(path, max_header_size=20)


def test_writes_reach_shared_memory(tmp_path):
    np.save(path := tmp_path / "x.npy", np.zeros(2))
    with pytest.warns(ca.HostFallbackWarning):
        ca.load(path, mmap_mode="r+")[0] = 5
    with pytest.warns(ca.HostFallbackWarning):
        ca.frombuffer(raw := bytearray(2), "u1")[0] = 5
    assert list(np.load(path)) == list(raw) == [5, 0]


def test_save_writes_numpys_bytes():
    for host in (sample((70, 90)).T, sample((70, 90)), np.float32(3)):
        ca.save(ours := io.BytesIO(), ca.asarray(host))
        np.save(theirs := io.BytesIO(), host)
        assert ours.getvalue() == theirs.getvalue()
        assert ca.load(io.BytesIO(ours.getvalue())).flags.f_contiguous == host.flags.f_contiguous


@pytest.mark.parametrize("length", [10, 9000])
def test_save_serves_open_handles_and_hard_links(tmp_path, length):
    with tempfile.NamedTemporaryFile(suffix=".npy", dir=tmp_path, delete=False) as file:
        for host in (sample(100), sample(length)):
            ca.save(file.name, ca.asarray(host))
            with open(file.fileno(), "rb", buffering=0, closefd=False) as same:
                same.seek(0)
                np.testing.assert_array_equal(np.load(same), host)
    os.link(file.name, link := tmp_path / "link.npy")
    ca.save(file.name, ca.asarray(sample(100)))
    np.save(expected := io.BytesIO(), sample(100))
    assert link.read_bytes() == expected.getvalue()
    assert len(list(tmp_path.iterdir())) == 2


def test_a_full_disk_leaves_a_shared_file_whole(tmp_path, monkeypatch):
    def full(file, source, start, stop):
        file.seek(start)
        file.write(b"some")
        raise OSError(errno.ENOSPC, "No space left on device")

    np.save(path := tmp_path / "x.npy", np.arange(5))
    os.link(path, tmp_path / "link.npy")
    before = path.read_bytes()
    monkeypatch.setattr("clarray.backends.runtime.file_writing._copy", full)
    with pytest.raises(OSError, match="cannot save"):
        ca.save(path, ca.asarray(sample(100)))
    assert path.read_bytes() == before


def test_a_failure_in_the_middle_of_a_shared_file_keeps_the_new_content(tmp_path, monkeypatch):
    def failing(file, source, start, stop):
        if start == 0:
            raise OSError(errno.EIO, "Input/output error")

    np.save(path := tmp_path / "x.npy", np.arange(5))
    os.link(path, tmp_path / "link.npy")
    monkeypatch.setattr("clarray.backends.runtime.file_writing._copy", failing)
    with pytest.raises(OSError, match=r"content is in .*\.part"):
        ca.save(path, np.arange(3))
    np.testing.assert_array_equal(np.load(next(tmp_path.glob(".*.part"))), np.arange(3))


@pytest.mark.parametrize("way", ["rename", "link", "no rename", "handle"])
def test_the_source_of_a_save_keeps_its_values(tmp_path, monkeypatch, way):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    np.save(path := tmp_path / "x.npy", host := sample((70, 90)))
    source, inode = ca.load(path, mmap_mode="r"), path.stat().st_ino
    if way == "link":
        os.link(path, tmp_path / "link.npy")
    if way == "no rename":  # as on Windows
        monkeypatch.setattr(os, "replace", refuse)
    with ca.config(spill_dir=tmp_path):
        if way == "handle":
            with open(path, "r+b") as file:
                ca.save(file, source[::-1])
        else:
            ca.save(path, source[::-1])
    np.testing.assert_array_equal(np.load(path), host[::-1])
    assert_same(source, host)
    assert (path.stat().st_ino != inode) == (way == "rename") or os.name == "nt"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="only POSIX systems have named pipes")
def test_saving_into_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "x.npy")
    received = []
    reader = threading.Thread(target=lambda: received.append(path.read_bytes()), daemon=True)
    reader.start()
    ca.save(path, ca.asarray(sample(100)))
    reader.join()
    np.testing.assert_array_equal(np.load(io.BytesIO(received[0])), sample(100))


@pytest.mark.parametrize("budgets", ["roomy"], indirect=True)
@pytest.mark.parametrize(
    "late",
    [
        "x = ca.asarray(host); atexit.register(ca.save, path, x)",
        "threading.Thread(target=lambda: (threading.main_thread().join(), ca.save(path, ca.asarray(host)))).start()",
        "atexit.register(lambda: ca.save(path, ca.asarray(host)))",
    ],
    ids=["atexit", "thread", "first use"],
)
def test_saving_after_the_main_thread_has_ended(tmp_path, late):
    path = tmp_path / "x.npy"
    output_of(
        f"import atexit, threading, numpy as np, clarray as ca; path, host = {str(path)!r}, np.arange(1e6); {late}"
    )
    np.testing.assert_array_equal(np.load(path), np.arange(1e6))

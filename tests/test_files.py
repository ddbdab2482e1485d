import errno
import io
import pickle

import numpy as np
import pytest
from support import assert_same, sample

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

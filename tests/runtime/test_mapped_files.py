"""What a read-only map held at the call is what arrays get, or else an error."""

import copy
import itertools
import os
import pickle
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same, sample

import clarray as ca
from clarray.backends.support import file_arrays, file_readers

HOST = sample((70, 90))  # large under a tiny budget


def overwritten(path):
    with open(path, "r+b") as file:
        np.save(file, np.zeros_like(HOST))


def truncated(path):
    os.truncate(path, 0)


def written_with_its_old_times(path):
    before = path.stat()
    overwritten(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def written_through_a_map(path):
    np.load(path, mmap_mode="r+")[:] = 0


def replaced(path):
    np.save(other := path.with_name("other.npy"), np.zeros_like(HOST))
    os.replace(other, path)


pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows lets nobody cut or replace a mapped file")
changes = pytest.mark.parametrize("change", [overwritten, truncated, written_with_its_old_times, written_through_a_map])


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "x.npy", HOST)
    return tmp_path / "x.npy"


@pytest.fixture(params=["load", "asarray", "checksums", "unnamed"])
def mapped(request, path, monkeypatch):
    """The last two are how systems other than Linux go about it."""
    if request.param == "checksums":
        monkeypatch.setattr(file_readers.WatchedFile, "_protect_pages", lambda _: False)
    if request.param == "unnamed":
        monkeypatch.setattr(file_readers.Mapping, "reopened", lambda _: None)
    if request.param in ("load", "checksums"):
        return lambda: ca.load(path, mmap_mode="r")
    return lambda: ca.asarray(np.load(path, mmap_mode="r"))


@changes
def test_a_small_file_is_not_needed_again(path, mapped, change):
    x = mapped()
    change(path)
    assert_same(x, HOST)


@changes
def test_a_large_file_that_changes_is_an_error(tiny_budget, path, mapped, change):
    x = mapped()
    row, total = x[3] * 2, x.sum(0)
    unread = mapped() * 2
    change(path)
    for stale in (x, unread):
        with pytest.raises(OSError, match=r"x\.npy has changed"):
            ca.asnumpy(stale)
    assert_same([row, total], [HOST[3] * 2, HOST.sum(0)], ulps=64, scale=1)


def test_a_large_file_that_is_replaced_or_removed_keeps_its_values(tiny_budget, path, mapped):
    x = mapped()
    replaced(path)
    assert_same(x, HOST)
    y = mapped()
    path.unlink()
    assert_same([x, y], [HOST, np.zeros_like(HOST)])


def test_a_large_file_may_be_renamed_again_and_again(tiny_budget, path):
    x = ca.load(path, mmap_mode="r")
    for name in ("backup.1", "backup.2"):
        path = path.rename(path.with_name(name))
        assert_same(x, HOST)


@pytest.mark.parametrize("mapped", ["load", "asarray", "checksums"], indirect=True)
@pytest.mark.parametrize(("write", "read"), [(np.save, np.load), (lambda file, x: pickle.dump(x, file), pickle.load)])
def test_opening_the_source_to_save_a_result_in_it(tiny_budget, path, mapped, write, read):
    x = mapped()
    result = x * 2
    with ca.config(spill_dir=path.parent), open(path, "wb") as file:
        write(file, result)
    with open(path, "rb") as file:
        assert_same([ca.asarray(read(file)), x], [HOST * 2, HOST])


def test_a_source_that_cannot_be_kept_is_not_emptied(tiny_budget, path, monkeypatch):
    x = ca.load(path, mmap_mode="r")
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
        with pytest.raises(OSError, match=r"arrays still read .*x\.npy"):
            path.write_bytes(b"")
        assert_same([x, ca.load(path)], [HOST, HOST])
        del x
        path.write_bytes(b"")


def test_a_map_whose_name_has_passed_to_another_file(tiny_budget, path):
    host = np.load(path, mmap_mode="r")
    replaced(path)
    assert_same(ca.asarray(host), HOST)


def test_a_map_that_is_cut_short_already(budgets, path):
    host = np.load(path, mmap_mode="r")
    truncated(path)
    with pytest.raises(OSError, match="has changed"):
        ca.asarray(host)


@pytest.mark.parametrize("folder", [None, *(["/dev/shm"] if sys.platform == "linux" else [])])
def test_a_writer_that_had_its_map_first(tiny_budget, folder):
    with tempfile.TemporaryDirectory(dir=folder) as name:
        writer = np.lib.format.open_memmap(path := Path(name, "x.npy"), "w+", HOST.dtype, HOST.shape)
        writer[:] = HOST
        x = ca.load(path, mmap_mode="r")
        writer[5] = 0
        with pytest.raises(OSError, match="has changed"):
            ca.asnumpy(x)


@pytest.mark.parametrize("device_choice", [None, "numpy"])
def test_a_copy_is_a_copy_at_any_size(tiny_budget, path, monkeypatch, device_choice):
    monkeypatch.setattr(file_arrays, "has_room", lambda *_: False)
    with ca.config(device=device_choice):
        host, x, private = np.load(path, mmap_mode="r"), ca.load(path, mmap_mode="r"), ca.load(path, mmap_mode="c")
        private[0] = HOST[0]
        ca.evaluate(private)
        copies = [ca.array(host), ca.asarray(host, copy=True), ca.load(path), ca.array(host.T).T, x.copy()]
        copies += [copy.deepcopy(x), x.astype(x.dtype), x.flatten().reshape(x.shape), private.copy()]
        copies += [assigned := ca.empty_like(x), halves := ca.empty_like(x), copied := ca.empty_like(x)]
        assigned[...], halves[:30], halves[30:] = host, x[:30], x[30:]
        ca.copyto(copied, x)
        truncated(path)
        assert_same(copies, [HOST] * len(copies))


def test_mapping_a_whole_data_set_copies_only_what_fits(tiny_budget, tmp_path):
    for index in range(20):
        np.save(tmp_path / f"{index}.npy", np.full(1000, float(index)))
    with ca.profile() as profile:
        parts = [ca.load(tmp_path / f"{index}.npy", mmap_mode="r") for index in range(20)]
    assert 0 < profile.bytes_to_device <= 24 << 10
    assert_same(parts, [np.full(1000, float(index)) for index in range(20)])


@pytest.mark.parametrize("sizes", [(1 << 20, 8 << 10), (64, 0), (500, 40)])
def test_any_view_of_a_file_is_read_as_numpy_maps_it(tmp_path, monkeypatch, rng, sizes):
    monkeypatch.setattr(file_arrays, "_PIECE_BYTES", sizes[0])
    monkeypatch.setattr(file_arrays, "_GAP_BYTES", sizes[1])
    np.save(tmp_path / "x.npy", np.arange(9 * 10 * 11, dtype="i4").reshape(9, 10, 11))
    whole = np.load(tmp_path / "x.npy", mmap_mode="r")
    for _ in range(40):
        view = whole[tuple(slice(rng.integers(1, 8), None, rng.choice([-2, -1, 1, 1, 3])) for _ in range(3))]
        view = view.transpose(rng.permutation(3))
        for each, dtype in itertools.product([view, np.broadcast_to(view, (2, *view.shape))], ["i4", "f8"]):
            np.testing.assert_array_equal(np.asarray(file_arrays.watched(each), dtype), each)


def test_reductions_store_no_large_intermediate(tiny_budget, path):
    y = ca.load(path, mmap_mode="r") * 2
    with ca.profile() as profile:
        results = [y.sum(0), (y - y.sum(0)).sum(0), y.sum(0)]
    assert y._value.inputs
    assert profile.bytes_to_host == 0
    sums = (HOST * 2).sum(0)
    assert_same(results, [sums, (HOST * 2 - sums).sum(0), sums], ulps=64, scale=100)


def test_one_element_is_read_alone(path, monkeypatch):
    monkeypatch.setattr("clarray.backends.runtime._MOST_COPIED_BYTES", 0)
    with ca.profile() as profile:
        element = ca.load(path, mmap_mode="r")[5, 7]
    truncated(path)
    assert (float(element), profile.launches, profile.bytes_to_device) == (HOST[5, 7], 0, 0)

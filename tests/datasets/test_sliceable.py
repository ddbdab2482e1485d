"""`from_array`, `store` and `asarray` on any object with slices, and on memory maps."""

import os
import pickle
import signal
import threading
import time
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from sliceable import Sliceable
from support import assert_same, output_of, sample

import clarray as ca
from clarray.backends.support import file_arrays, file_readers

HOST = np.rint(8 * sample((150, 130)))  # whole numbers, so that sums are exact


@pytest.fixture(autouse=True)
def small_limits(tiny_budget, tmp_path):
    with ca.config(host_memory_limit="64KiB", spill_dir=tmp_path):
        yield


@pytest.mark.parametrize("chunks", [(10, 13), (7, 9), (1, 130), (150, 1), (60, 70), (150, 130)])
def test_each_chunk_is_read_once_in_a_pass(chunks):
    x = ca.from_array(source := Sliceable(HOST, chunks), assume_unchanged=True)
    assert not source.visits
    assert_same(x.sum(0), HOST.sum(0))
    assert set(source.visits.values()) == {1}


@pytest.mark.parametrize("chunks", [(7, 9), (150, 1), (60, 70)])
def test_reading_across_the_chunks_costs_at_most_twice(chunks):
    x = ca.from_array(source := Sliceable(HOST, chunks))
    with ca.config(host_memory_limit="16KiB"):
        assert_same(ca.from_array(source), HOST)
        source.visits.clear()
        for row in range(0, 150, 10):
            assert_same(x[row : row + 10], HOST[row : row + 10])
    assert max(source.visits.values()) <= 2


def test_a_part_reads_only_its_chunks():
    x = ca.from_array(source := Sliceable(HOST, (10, 13)), assume_unchanged=True)
    assert float(x[25, 30]) == HOST[25, 30]
    assert source.visits == {(2, 2): 1}


def test_a_part_of_a_source_that_would_fit_the_device_does_not_load_it_all(monkeypatch):
    monkeypatch.setattr(file_arrays, "has_room", lambda *_: False)
    with ca.config(memory_limit="1MiB", max_buffer=None):
        x = ca.from_array(source := Sliceable(HOST, (10, 13)), assume_unchanged=True)
        assert_same(x[25] + 1, HOST[25] + 1)
    assert len(source.visits) <= 30


def test_the_next_tile_is_read_while_the_device_works(device, monkeypatch):
    source, launch, is_wanted, is_read = Sliceable(HOST, (10, 13)), device.launch, threading.Event(), threading.Event()

    def held_up(*args, **kwargs):
        """The first launch ends only when a later chunk has been read."""
        if not is_wanted.is_set():
            is_wanted.set()
            assert is_read.wait(60)
        return launch(*args, **kwargs)

    def note(index, note=source._note):
        note(index)
        if len(source.visits) > 4:
            is_read.set()

    x, source._note = ca.from_array(source, assume_unchanged=True), note
    monkeypatch.setattr(device, "launch", held_up)
    assert_same(x.sum(0), HOST.sum(0))
    assert is_wanted.is_set()
    assert threading.current_thread() not in source.threads


def test_products_and_transposes():
    x = ca.from_array(Sliceable(HOST, (20, 17)))
    assert_same([x.T @ x, x.T + 1], [HOST.T @ HOST, HOST.T + 1])


@pytest.mark.thorough
@pytest.mark.parametrize("chunks", [(7, 9), pytest.param((130, 1), marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize(
    "work",
    [
        lambda xp, x: xp.linalg.solve(x + 300 * xp.eye(130), x[0]),
        lambda xp, x: xp.linalg.solve(x, x[:, 3]),
        lambda xp, x: xp.linalg.cholesky(x @ x.T),
        lambda xp, x: abs(xp.linalg.qr(x[:, :20], mode="r")),
        lambda xp, x: xp.fft.rfft(x, axis=0),
        lambda xp, x: x.cumsum(0),
        lambda xp, x: x[xp.asarray([5, 120, 7])],
        lambda xp, x: x[x > 0],
        lambda xp, x: xp.roll(x, 11, 1).reshape(65, 260),
        lambda xp, x: x[1:] - x[:-1],
        lambda xp, x: xp.sort(x, 0),
        lambda xp, x: xp.median(x, 0),
        lambda xp, x: (x.__setitem__(np.s_[3:90, 10:], 1), x)[1],
    ],
)
def test_operations_on_tiles_of_any_shape(chunks, work):
    host = HOST[:130].copy()
    assert_same(work(ca, ca.from_array(Sliceable(host, chunks))), work(np, host), ulps=2**16, scale=1)


@pytest.mark.parametrize("chunks", [None, (2, 3, 4), (9, 1, 11)])
def test_any_view_on_the_interpreter(interpreted, monkeypatch, rng, chunks):
    monkeypatch.setattr(file_arrays, "has_room", lambda *_: False)
    host = np.arange(9 * 10 * 11).reshape(9, 10, 11)
    x = ca.from_array(Sliceable(host, chunks))
    for _ in range(30):
        choices = [slice(None), 3, slice(2, 3), *(slice(rng.integers(1, 8), None, step) for step in (-2, 1, 3))]
        index, order = tuple(choices[k] for k in rng.integers(6, size=3)), rng.permutation(3)
        assert_same(x.transpose(order)[index] + 1, host.transpose(order)[index] + 1)
    assert_same(x.reshape(30, 33)[4:9, 5:] + 1, host.reshape(30, 33)[4:9, 5:] + 1)


def test_a_write_stays_in_the_array():
    x = ca.from_array(source := Sliceable(HOST, (10, 13)))
    x[0] = 0
    assert_same(x[:2], np.stack([0 * HOST[0], HOST[1]]))
    np.testing.assert_array_equal(source.values, HOST)


def test_a_change_before_the_first_read_is_noticed():
    x = ca.from_array(source := Sliceable(HOST, (10, 13)))
    assert set(source.visits.values()) == {1}
    source.values[70, 70] += 1
    assert_same(x[:10], HOST[:10])
    with pytest.raises(OSError, match="Sliceable has changed"):
        ca.asnumpy(x)


def test_an_array_never_has_two_values():
    x = ca.from_array(source := Sliceable(HOST, (10, 13)), assume_unchanged=True)
    assert_same(x, HOST)
    source.values[70, 70] += 1
    with pytest.raises(OSError, match="Sliceable has changed"):
        ca.asnumpy(x)


def test_copies_and_pickles_need_no_source():
    x = ca.from_array(source := Sliceable(HOST, (10, 13)))
    copies = [x.copy(), pickle.loads(pickle.dumps(x)), ca.asarray(source)]
    source.broken_from = 0
    assert_same(copies, [HOST] * 3)


def fails_part_way():
    other = ca.asarray(HOST) + 1
    x = ca.from_array(source := Sliceable(HOST, (10, 13)))
    source.broken_from = 70
    for read in (lambda: (x + other).sum(0), lambda: ca.asnumpy(x), lambda: ca.asarray(source)):
        with pytest.raises(ConnectionError, match="the line is down"):
            read()
        assert_same([other, ca.asarray(HOST) + 1], [HOST + 1] * 2)
    source.broken_from = None
    assert_same(x.sum(0), HOST.sum(0))


def test_a_source_that_fails_part_way():
    fails_part_way()


@pytest.mark.thorough
def test_a_source_that_fails_while_tiles_are_loaded_ahead(portable_gpu, monkeypatch):
    for module in ("tiled.operand", "tiled.storage", "memory.residency", "memory.transfers"):
        monkeypatch.setattr(f"clarray.backends.opencl.{module}.LARGE_BYTES", 512)
    fails_part_way()


@pytest.mark.skipif(os.name == "nt", reason="signals go to the whole console")
def test_ctrl_c_stops_the_reading_of_one_large_tile(monkeypatch):
    class Interrupting(Sliceable):
        def __getitem__(self, index):
            if signals:
                signal.pthread_kill(threading.main_thread().ident, signals.pop())
                time.sleep(0.1)  # for the main thread to notice
            return super().__getitem__(index)

    signals = [signal.SIGINT]
    monkeypatch.setattr(file_arrays, "has_room", lambda *_: False)
    monkeypatch.setattr("clarray.backends.datasets.reading._BLOCK_BYTES", 1)
    with ca.config(memory_limit=None, max_buffer=None):
        x = ca.from_array(source := Interrupting(HOST, (1, 130)), assume_unchanged=True)
        with pytest.raises(KeyboardInterrupt):
            ca.evaluate(x.sum(0))
        assert len(source.visits) < 50
        assert_same(x.sum(0), HOST.sum(0))


def test_a_source_that_gives_what_it_did_not_promise():
    for values, error, message in [
        (np.ma.masked_greater(HOST, 20), ValueError, "masked values"),
        (HOST + 1j, TypeError, "gave values of complex"),
        (HOST[:, :-1], OSError, "gave shape"),
    ]:
        source = Sliceable(HOST)
        source.values = values
        with pytest.raises(error, match=message):
            ca.asnumpy(ca.from_array(source))


def test_packed_values_are_read_and_written_as_the_source_gives_them():
    """As in netCDF4, whose dtype is that of the packed values."""
    source = Sliceable(HOST / 4)
    source.dtype, source.scale_factor, source.values = np.dtype("i2"), 0.25, np.ma.array(source.values)
    assert_same(ca.from_array(source), HOST / 4)
    ca.store(HOST / 2, source)
    np.testing.assert_array_equal(source.values, HOST / 2)


def test_chunks_may_be_named():
    source = Sliceable(HOST)
    assert_same(ca.from_array(source, chunks=(-1, 2)), HOST)
    assert source.largest == HOST[:, :2].nbytes
    for bad in (0, (1,), (2, -2), 1.5, "large"):
        with pytest.raises((TypeError, ValueError), match="chunks"):
            ca.from_array(source, bad)


def test_data_in_memory_is_copied():
    host = HOST.copy()
    x = ca.from_array(host)
    host[:] = 0
    assert_same([x, ca.from_array([1, 2])], [HOST, np.array([1, 2])])
    with pytest.raises(TypeError, match="open it with h5py or Zarr"):
        ca.from_array("data.h5")


def test_xarrays_objects():
    xr, source = pytest.importorskip("xarray"), ca.asarray(HOST)
    for held in (HOST.copy(), source):
        x = ca.from_array(labelled := xr.DataArray(held))
        labelled += 1
        assert_same(x, HOST)
    assert_same(ca.asarray(xr.DataArray(HOST).chunk(50)), HOST)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_is_told_to_open_the_source_itself():
    code = """
        import os, signal, numpy as np, clarray as ca
        from sliceable import Sliceable
        from clarray.backends.support import file_arrays
        file_arrays.has_room = lambda *_: False
        x = ca.from_array(source := Sliceable(np.arange(100)))
        ca.asnumpy(x)
        if not os.fork():
            signal.alarm(60)
            try:
                ca.asnumpy(x)
            except OSError as error:
                print(error, int(ca.from_array(source).sum()), flush=True)
            os._exit(0)
        os.wait()
    """
    assert output_of(code, CLARRAY_DEVICE="numpy").endswith("forked: call from_array again here 4950")


@pytest.mark.parametrize("chunks", [None, (7, 9), (60, 70)])
def test_store_writes_each_chunk_once(chunks):
    target = Sliceable(np.zeros(HOST.shape), chunks)
    ca.store(ca.asarray(HOST).T.T + 1, target)
    np.testing.assert_array_equal(target.values, HOST + 1)
    assert set(target.visits.values()) <= {1}
    assert target.largest < HOST.nbytes / 4


def test_store_never_holds_an_elementwise_result_whole():
    target, rows = np.zeros((600, 130)), ca.arange(600)[:, None]
    with ca.profile() as profile:
        ca.store(rows * ca.asarray(HOST[0]) + 1, target)
    np.testing.assert_array_equal(target, np.arange(600)[:, None] * HOST[0] + 1)
    assert profile.bytes_to_disk == 0


@pytest.mark.parametrize("is_same_object", [True, False])
def test_storing_onto_the_source(is_same_object):
    target = source = Sliceable(HOST[:130], (10, 13))
    if not is_same_object:
        target = Sliceable(source.values)
        target.values = source.values
    x = ca.from_array(source)
    ca.store(x.T + 1, target)
    np.testing.assert_array_equal(source.values, HOST[:130].T + 1)
    if is_same_object:
        assert_same(x, HOST[:130])
    else:
        with pytest.raises(OSError, match="has changed"):
            ca.asnumpy(x)


def test_a_source_that_cannot_be_kept_is_not_written(monkeypatch):
    x = ca.from_array(source := Sliceable(HOST))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(OSError, match="no room for a copy"):
        ca.store(x + 1, source)
    np.testing.assert_array_equal(source.values, HOST)


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_store_that_stops_half_way_says_so_and_can_be_repeated(error):
    class Failing(Sliceable):
        def __setitem__(self, index, values):
            if index[0].start > 70 and errors:
                raise errors.pop()
            super().__setitem__(index, values)

    errors, source = [error], Failing(HOST)
    result = ca.from_array(source) + 1
    with pytest.raises(type(error), match="may hold both old and new values"):
        ca.store(result, source)
    ca.store(result, source)
    np.testing.assert_array_equal(source.values, HOST + 1)


@pytest.mark.parametrize(
    ("target", "error", "message"),
    [
        (np.zeros((130, 150)), ValueError, "of shape"),
        (np.zeros((2, 150, 130)), ValueError, "of shape"),
        (np.zeros(HOST.shape, int), TypeError, "astype"),
        (np.zeros(HOST.shape, "U32"), TypeError, "cannot store numbers"),
        (np.broadcast_to(0.0, HOST.shape), ValueError, "read-only"),
        ("out.h5", TypeError, "open it with"),
    ],
)
def test_targets_that_are_refused(target, error, message):
    with pytest.raises(error, match=message):
        ca.store(HOST, target)


def test_integers_are_stored_in_a_narrower_type_only_if_they_fit():
    ca.store(np.array([127, -128]), target := np.zeros(2, "i1"))
    for values in (np.array([1, 300]), np.uint8([1, 200])):
        with pytest.raises(OverflowError, match=f"cannot store {values[1]} in"):
            ca.store(values, target)
    assert target.tolist() == [127, -128]


def test_a_clarray_target():
    ca.store(HOST, target := ca.zeros(HOST.shape, HOST.dtype))
    assert_same(target, HOST)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_storing_onto_a_map_of_the_source(tmp_path, mode, order):
    np.save(path := tmp_path / "x.npy", np.asarray(HOST, order=order))
    x = ca.from_array(np.load(path, mmap_mode=mode))
    assert x.flags[order]
    ca.store(x[::-1] + 1, np.load(path, mmap_mode="r+"))
    np.testing.assert_array_equal(np.load(path), HOST[::-1] + 1)
    assert_same(x, HOST)


def test_a_map_in_fortran_order_is_written_by_columns(tmp_path):
    class Noting(np.memmap):
        def __setitem__(self, index, values):
            heights.append(len(values))
            super().__setitem__(index, values)

    heights, target = [], Noting(tmp_path / "x.bin", HOST.dtype, "w+", 0, HOST.shape, "F")
    ca.store(HOST, target)
    np.testing.assert_array_equal(target, HOST)
    assert len(heights) > 1
    assert set(heights) == {len(HOST)}


def test_new_arrays_see_a_store_that_left_the_files_times(tmp_path, monkeypatch):
    """As a write through a map may, on Windows and in /dev/shm."""
    monkeypatch.setattr(file_readers, "version", lambda status: (status.st_dev, status.st_ino))
    np.save(path := tmp_path / "x.npy", HOST)
    x = ca.load(path, mmap_mode="r")
    ca.store(x + 1, np.load(path, mmap_mode="r+"))
    assert_same([x, ca.load(path, mmap_mode="r")], [HOST, HOST + 1])


def test_a_private_map_keeps_what_is_stored(tmp_path):
    np.save(path := tmp_path / "x.npy", HOST)
    ca.store(HOST + 1, private := np.load(path, mmap_mode="c"))
    assert_same([ca.asarray(private), ca.from_array(private), ca.load(path)], [HOST + 1, HOST + 1, HOST])


def test_a_writable_map_is_copied_by_asarray_and_watched_by_from_array(tmp_path):
    mapped = np.memmap(tmp_path / "x.bin", HOST.dtype, "w+", 24, HOST.shape)
    mapped[:] = HOST
    copy, x = ca.asarray(mapped[3:]), ca.from_array(mapped)
    mapped[5] = 0
    assert_same(copy, HOST[3:])
    with pytest.raises(OSError, match="has changed"):
        ca.asnumpy(x)


def test_asarray_takes_a_large_source_in_pieces_and_it_may_use_clarray():
    class Computing(Sliceable):
        def __getitem__(self, index):
            return ca.asnumpy(ca.asarray(super().__getitem__(index)) + 1)

    assert_same(ca.asarray(source := Computing(HOST, (10, 13))), HOST + 1)
    assert source.largest <= 64 << 10
    assert set(source.visits.values()) == {1}


@pytest.mark.thorough
def test_from_array_refuses_a_source_that_calls_clarray():
    """A deadlock would never end, so this has a process of its own."""
    code = """
        import faulthandler, numpy as np, clarray as ca
        from concurrent.futures import ThreadPoolExecutor
        from sliceable import Sliceable
        from clarray.backends.datasets import deadlocks
        faulthandler.dump_traceback_later(120, exit=True)
        deadlocks._SECONDS_IF_LIKELY = 1

        class Computing(Sliceable):
            def __getitem__(self, index):
                return ca.asnumpy(ca.asarray(self.values[index]))

        class Delegating(Computing):
            def __getitem__(self, index):
                return threads.submit(super().__getitem__, index).result()

        threads = ThreadPoolExecutor(1)
        for kind, size in [(Computing, 10), (Delegating, 10), (Computing, 30_000)]:
            try:
                ca.asnumpy(ca.from_array(source := kind(np.arange(size))))
            except RuntimeError as error:
                print("use asarray" in str(error), np.array_equal(ca.asarray(source[:]), source.values))
    """
    assert output_of(code, CLARRAY_MEMORY_LIMIT="96KiB").split() == ["True"] * 6


@pytest.mark.parametrize("convert", [ca.asarray, ca.from_array])
def test_a_dask_array_is_computed_once_and_never_gathered(monkeypatch, convert):
    da = pytest.importorskip("dask.array")
    source = Sliceable(HOST, (50, 65))
    x = da.from_array(source, chunks=source.chunks, name=False, meta=HOST[:0, :0])
    monkeypatch.setattr(da.Array, "__array__", None)
    assert_same(convert((x - x.max(0))[3:]), (HOST - HOST.max(0))[3:])
    assert set(source.visits.values()) == {1}


@pytest.mark.parametrize("write", ["tofile", "save", "savez", "savez_compressed"])
def test_files_are_written_within_the_limit(tmp_path, write):
    host, path = np.tile(HOST, (30, 1)), tmp_path / "x.out"
    with ca.config(memory_limit="1MiB", max_buffer=None, host_memory_limit="256KiB"), open(path, "wb") as file:
        x = ca.asarray(host)
        tracemalloc.start()
        try:
            x.tofile(file) if write == "tofile" else getattr(ca, write)(file, x)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < host.nbytes / 3
    with open(path, "rb") as file:
        saved = np.fromfile(file, host.dtype).reshape(host.shape) if write == "tofile" else np.load(file)
        np.testing.assert_array_equal(saved["arr_0"] if "z" in write else saved, host)


@pytest.mark.parametrize("host", [HOST, HOST[:0], HOST[0, 0]])
@pytest.mark.parametrize("options", [{}, {"sep": ", ", "format": "%.1f"}])
def test_tofile_writes_numpys_bytes(tmp_path, host, options):
    np.asarray(host).T.tofile(expected := tmp_path / "expected", **options)
    x = ca.asarray(host).T
    x.tofile(tmp_path / "named", **options)
    with open(tmp_path / "opened", "w" if options else "wb") as file:
        x.tofile(file, **options)
    assert (tmp_path / "named").read_bytes() == (tmp_path / "opened").read_bytes() == expected.read_bytes()


def test_an_archive_has_numpys_members(tmp_path):
    ca.savez(tmp_path / "x", ca.asarray(HOST).T, ["a", "b"], n=ca.asarray(3), pair=[ca.ones(2), ca.zeros(2)])
    with np.load(tmp_path / "x.npz") as archive:
        assert archive.files == ["n", "pair", "arr_0", "arr_1"]
        np.testing.assert_equal(list(archive.values()), [3, [[1, 1], [0, 0]], HOST.T, ["a", "b"]])
    with pytest.raises(ValueError, match="arr_0"):
        ca.savez(tmp_path / "x", 1, arr_0=2)

"""`from_array`, `store` and `asarray` on h5py's datasets."""

import numpy as np
import pytest
from support import assert_same, output_of, sample

import clarray as ca

h5py = pytest.importorskip("h5py")

HOST = np.rint(8 * sample((130, 130)))  # whole numbers, so that sums are exact


@pytest.fixture(autouse=True)
def small_limits(tiny_budget, tmp_path):
    with ca.config(host_memory_limit="64KiB", spill_dir=tmp_path):
        yield


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=HOST, chunks=(10, 13), compression="gzip")
        file["plain"] = HOST
    return tmp_path / "x.h5"


@pytest.fixture
def file(path):
    with h5py.File(path, "r+") as opened:
        yield opened


@pytest.fixture
def reads(monkeypatch):
    """The size of each."""
    sizes, read = [], h5py.Dataset.__getitem__

    def counted(*args, **kwargs):
        sizes.append((values := read(*args, **kwargs)).size)
        return values

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counted)
    return sizes


@pytest.mark.parametrize("name", ["x", "plain"])
def test_a_read_only_file_is_read_later_and_once(path, reads, name):
    with h5py.File(path) as file:
        x = ca.from_array(file[name])
        assert not reads
        assert_same(x.sum(0), HOST.sum(0))
        assert sum(reads) == HOST.size
        assert_same(x.T @ x, HOST.T @ HOST)


@pytest.mark.parametrize("name", ["x", "plain"])
def test_asarray_copies_in_pieces(path, reads, name):
    with h5py.File(path) as file:
        x = ca.asarray(file[name])
        assert sum(reads) == HOST.size > 10 * max(reads)
        clipped, expected = ca.asarray(file[name], "u1"), np.asarray(file[name], "u1")
    assert_same([x, clipped], [HOST, expected])


def test_a_small_dataset_outlives_its_file(path):
    with ca.config(memory_limit=None, max_buffer=None), h5py.File(path) as file:
        x = ca.from_array(file["x"])
    assert_same(x, HOST)


def test_a_closed_file_is_an_error(path):
    with h5py.File(path) as file:
        x = ca.from_array(dataset := file["x"])
        total = x.sum(0)
    assert_same(total, HOST.sum(0))
    with pytest.raises(OSError, match=r"/x in .*x\.h5 has been closed"):
        ca.asnumpy(x)
    for call in (lambda: ca.from_array(dataset), lambda: ca.store(HOST, dataset)):
        with pytest.raises(ValueError, match="closed"):
            call()
    h5py.File(path, "r+").close()  # no lock is left behind


def test_a_file_that_is_overwritten_is_an_error(path):
    with h5py.File(path, locking=False) as file:
        x, offset = ca.from_array(file["plain"]), file["plain"].id.get_offset()
        with open(path, "r+b") as raw:
            raw.seek(offset)
            raw.write(bytes(800))
        with pytest.raises(OSError, match="has changed"):
            ca.asnumpy(x)


def test_only_a_change_to_the_dataset_itself_is_an_error(file):
    x = ca.from_array(file["x"])
    file["plain"][...] = 0
    file["more"] = HOST
    file.flush()
    assert_same(x, HOST)
    unread = ca.from_array(file["x"])
    file["x"][129, 129] += 1
    with pytest.raises(OSError, match="has changed"):
        ca.asnumpy(unread)


def test_a_damaged_chunk_gives_h5pys_error(path):
    with h5py.File(path, "r+") as file:
        file["x"].id.write_direct_chunk((70, 13), b"not gzip")
    with h5py.File(path) as file:
        x, whole = ca.from_array(file["x"]), ca.from_array(file["plain"])
        with pytest.raises(OSError, match="filter"):
            (x + whole).sum(0)
        assert_same([x[:10], whole], [HOST[:10], HOST])


@pytest.mark.parametrize("change", [lambda x: x + 1, lambda x: x.T + 1, lambda x: x[::-1]])
def test_storing_onto_the_source_through_another_handle(path, file, change):
    file["link"] = file["x"]
    with h5py.File(path) as again:
        x = ca.from_array(again["link"])
        pending = x + 1
        ca.store(change(x), file["x"])
        np.testing.assert_array_equal(file["x"][...], change(HOST))
    assert_same([x, pending], [HOST, HOST + 1])


def test_storing_onto_what_a_virtual_dataset_reads(file):
    layout = h5py.VirtualLayout(HOST.shape, HOST.dtype)
    layout[:65], layout[65:] = h5py.VirtualSource(file["plain"])[65:], h5py.VirtualSource(file["plain"])[:65]
    ca.store(ca.from_array(file.create_virtual_dataset("rolled", layout)) + 1, file["plain"])
    np.testing.assert_array_equal(file["plain"][...], np.roll(HOST, 65, 0) + 1)


def test_storing_beside_the_source_needs_no_spill(file):
    target = file.create_dataset("y", HOST.shape, ">f4", chunks=(16, 16), compression="gzip")
    with ca.config(host_memory_limit=0), ca.profile() as profile:
        ca.store(ca.from_array(file["x"]) + 1, target)
    np.testing.assert_array_equal(target[...], HOST + 1)
    assert profile.bytes_to_disk == 0


@pytest.mark.thorough
def test_two_devices_store_onto_the_source(path, monkeypatch):
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)  # PoCL supplies the second device
    code = f"""
        import h5py, numpy as np, clarray as ca
        with h5py.File({str(path)!r}, "r+") as file:
            host, x = file["x"][...], ca.from_array(file["x"])
            other = ca.from_array(file["x"], device=1)
            ca.store(other[::-1] + 1, file["x"])
            print(np.array_equal(file["x"], host[::-1] + 1), np.array_equal(x + 1, host + 1))
    """
    assert output_of(code, POCL_DEVICES="pthread pthread", CLARRAY_MEMORY_LIMIT="96KiB") == "True True"


def test_a_read_only_target_is_refused(path):
    with h5py.File(path) as file, pytest.raises(ValueError, match="read-only"):
        ca.store(HOST, file["x"])


@pytest.mark.parametrize("dtype", [">i2", ">f4", "?", "c8", "f2"])
@pytest.mark.parametrize("shape", [(), (0, 3), (9000,)])
def test_types_and_shapes(file, dtype, shape):
    host = sample(shape, np.dtype(dtype).newbyteorder("="))
    ca.store(host, dataset := file.create_dataset("y", shape, dtype))
    assert_same(ca.from_array(dataset), host)


def test_chunks_that_were_never_written_have_the_fill_value(file):
    dataset = file.create_dataset("y", HOST.shape, "f4", chunks=(10, 10), fillvalue=7)
    assert_same(ca.from_array(dataset), np.full(HOST.shape, 7, "f4"))


def test_datasets_that_no_device_holds(file):
    file["text"], file["null"] = np.array([b"a"] * 100_000), h5py.Empty("f4")
    with pytest.raises(TypeError, match="strings"):
        ca.from_array(file["text"])
    with pytest.raises(ValueError, match="no shape"):
        ca.from_array(file["null"])
    with pytest.warns(ca.HostFallbackWarning):
        assert ca.asarray(file["text"]).dtype == "S1"


@pytest.mark.thorough
def test_clarray_may_be_entered_with_h5pys_lock_held(tmp_path):
    """A deadlock would never end, so this has a process of its own. Its tiles are large enough for threads to copy."""
    code = f"""
        import faulthandler, h5py, numpy as np, clarray as ca
        from concurrent.futures import ThreadPoolExecutor
        faulthandler.dump_traceback_later(120, exit=True)
        host = np.arange(2**22, dtype="f4").reshape(2048, 2048) % 1000
        with h5py.File({str(tmp_path / "x.h5")!r}, "w") as file:
            file["x"], found = host, []
            file.visititems(lambda name, each: found.append(ca.asarray(each)))
            x = ca.from_array(file["x"])
            file["y"] = x + 1
            assert np.array_equal(found[0], host) and np.array_equal(file["y"], host + 1)

            def work(turn):
                if turn % 2:
                    file["y"][...] = x + 1
                return np.array_equal(x + 1, host + 1)

            with ThreadPoolExecutor(4) as threads:
                print(all(threads.map(work, range(8))))
    """
    assert output_of(code, CLARRAY_MEMORY_LIMIT="56MiB", CLARRAY_HOST_MEMORY_LIMIT="32MiB") == "True"

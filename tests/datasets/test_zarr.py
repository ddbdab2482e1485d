"""`from_array`, `store` and `asarray` on Zarr's arrays."""

import asyncio
import shutil

import numpy as np
import pytest
from support import assert_same, output_of, sample

import clarray as ca

zarr = pytest.importorskip("zarr")

HOST = np.rint(8 * sample((130, 130)))  # whole numbers, so that sums are exact
LAYOUTS = {
    "chunks": {"chunks": (30, 26)},
    "shards": {"chunks": (26, 26), "shards": (52, 52)},
    "version 2": {"chunks": (30, 26), "zarr_format": 2, "order": "F"},
}


@pytest.fixture(autouse=True)
def small_limits(tiny_budget, tmp_path):
    with ca.config(host_memory_limit="64KiB", spill_dir=tmp_path):
        yield


def created(store, layout="chunks"):
    array = zarr.create_array(store, shape=HOST.shape, dtype=HOST.dtype, **LAYOUTS[layout])
    array[...] = HOST
    return array


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.zarr"


@pytest.fixture
def fetched(monkeypatch):
    """The key of each chunk that is read from a folder."""
    keys, get = [], zarr.storage.LocalStore.get

    async def counted(self, key, *args, **kwargs):
        keys.extend([key] * ("c" in key.split("/")))
        return await get(self, key, *args, **kwargs)

    monkeypatch.setattr(zarr.storage.LocalStore, "get", counted)
    return keys


def test_each_chunk_is_read_later_and_once(path, fetched):
    array = created(path)
    fetched.clear()
    x = ca.from_array(array)
    assert not fetched
    assert_same(x.sum(0), HOST.sum(0))
    assert len(fetched) == len(set(fetched)) == array.nchunks
    fetched.clear()
    copy = ca.asarray(array)
    assert len(fetched) == array.nchunks
    shutil.rmtree(path)
    assert_same(copy, HOST)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("value", [1, 0], ids=["rewritten", "removed"])
def test_a_chunk_that_changes_is_an_error(path, layout, value):
    array = created(path, layout)
    x, unread = ca.from_array(array), ca.from_array(zarr.open_array(path, mode="r"))
    array.attrs["unit"] = "m"
    assert_same(x, HOST)
    array[104:, 104:] = value
    with pytest.raises(OSError, match=r"x\.zarr has changed"):
        ca.asnumpy(unread)


def test_a_folder_that_is_removed_does_not_read_as_fill_values(path):
    x = ca.from_array(created(path))
    shutil.rmtree(path)
    with pytest.raises(OSError, match="has changed"):
        ca.asnumpy(x)


def test_a_store_in_memory_that_changes_is_an_error():
    x = ca.from_array(array := created(zarr.storage.MemoryStore()))
    array[0, 0] += 1
    with pytest.raises(OSError, match="has changed"):
        ca.asnumpy(x)


@pytest.mark.parametrize("place", ["folder", "memory"])
def test_storing_onto_the_source_through_another_handle(path, place):
    store = path if place == "folder" else zarr.storage.MemoryStore()
    target = created(store, "shards")
    x = ca.from_array(zarr.open_array(store, mode="r"))
    ca.store(x.T + 1, target)
    np.testing.assert_array_equal(target[...], HOST.T + 1)
    assert_same(x, HOST)


def test_a_read_only_target_is_refused(path):
    created(path)
    with pytest.raises(ValueError, match="read-only"):
        ca.store(HOST, zarr.open_array(path, mode="r"))


@pytest.mark.parametrize("shape", [(), (0, 3), (9000,)])
def test_shapes_byte_order_and_fill_values(path, shape):
    array = zarr.create_array(path, shape=shape, dtype=">i4", fill_value=7, zarr_format=2)
    assert_same(ca.from_array(array), np.full(shape, 7, "i4"))
    ca.store(host := sample(shape, "i4"), array)
    assert_same(ca.from_array(array), host)


@pytest.mark.parametrize("was_written", [False, True])
def test_xarray_is_read_along_the_files_chunks_and_its_writes_do_not_show(path, fetched, was_written):
    xr = pytest.importorskip("xarray")
    group = zarr.open_group(path, mode="w")
    group.create_array("t", shape=HOST.shape, dtype=HOST.dtype, chunks=(130, 5), dimension_names=("y", "x"))[...] = HOST
    labelled = xr.open_zarr(path, chunks=None, consolidated=False)["t"]
    if was_written:
        labelled[0] = HOST[0]
    x = ca.from_array(labelled)
    labelled[0] = 0
    fetched.clear()
    assert_same(x.sum(0), HOST.sum(0))
    assert len(fetched) == (0 if was_written else 26)


def test_within_an_event_loop_as_in_a_notebook(path):
    async def cell():
        return ca.from_array(created(path)).sum(0)

    assert_same(asyncio.run(cell()), HOST.sum(0))


@pytest.mark.thorough
def test_zarr_may_ask_for_values_on_its_own_event_loop(path):
    """A deadlock would never end, so this has a process of its own. The wrapper stands for a remote store."""
    created(path)
    code = f"""
        import faulthandler, zarr, numpy as np, clarray as ca
        faulthandler.dump_traceback_later(120, exit=True)
        source = zarr.open_array({str(path)!r}, mode="r")
        target = zarr.create_array({{}}, shape=source.shape, dtype=source.dtype, chunks=(70, 70))
        target[...] = ca.from_array(source) + 1
        assert np.array_equal(target[...], source[...] + 1)

        remote = ca.from_array(zarr.open_array(zarr.storage.WrapperStore(source.store), mode="r"))
        try:
            target[...] = remote
        except RuntimeError as error:
            print(error)
        ca.store(remote, target)
        assert np.array_equal(target[...], source[...])
    """
    assert "write clarray.store(array, target)" in output_of(code, CLARRAY_MEMORY_LIMIT="96KiB")

"""clarray arrays as Dask chunks: on Dask's local schedulers, and on a cluster of two processes."""

import os
import time
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from dask.base import tokenize
from dask.sizeof import sizeof
from distributed import Client, LocalCluster, wait
from distributed.protocol import deserialize, serialize
from support import INEXACT, assert_same, output_of, quick, sample

import clarray as ca
from clarray.backends.support import options
from clarray.distributed import DevicePlugin, _plugin, cholesky_solve, from_dask, lstsq, to_dask
from clarray.ops.ir.node import DATA


@pytest.fixture
def local(interpreted):
    with dask.config.set(scheduler="synchronous"):
        yield


def positive_definite(n, dtype="float64"):
    root = sample((n, n), dtype)
    return root @ root.conj().T / n + np.eye(n, dtype=dtype)


def is_computed(chunk):
    return chunk._root._value.op is DATA


def assert_fit(got, a, b, rcond=None):
    x, residuals, rank, values = dask.compute(*got)
    expected, _, expected_rank, expected_values = np.linalg.lstsq(a, b, rcond)
    assert_same(x, expected, 500, 1)
    assert_same(residuals, np.atleast_1d((abs(b - a @ expected) ** 2).sum(0)), 500, 1)
    assert_same(rank, expected_rank)
    assert_same(values, expected_values, 500, expected_values[0])


def test_dask_is_optional():
    code = """
        import sys, clarray
        assert not {"dask", "distributed"} & set(sys.modules)
        sys.modules["dask"] = None
        try:
            import clarray.distributed
        except ImportError as error:
            print(error)
    """
    assert 'pip install "dask[array,distributed]"' in output_of(code)


PROGRAMS = {
    "elementwise": lambda x: np.exp(-x * x) + np.where(x > 0, x, 1),
    "sum": lambda x: x.sum(),
    "mean": lambda x: x.mean(0),
    "std": lambda x: x.std(1),
    "max": lambda x: x.max(1),
    "nanmean": lambda x: np.nanmean(x, 0),
    "cumsum": lambda x: x.cumsum(0),
    "matmul": lambda x: x.T @ x,
    "tensordot": lambda x: np.tensordot(x, x, (0, 0)),
    "einsum": lambda x: np.einsum("ij,kj->ik", x, x),
    "slices": lambda x: x[1::2, ::-1],
    "take": lambda x: x[[7, 0, 3]],
    "reshape": lambda x: x.reshape(-1),
    "concatenate": lambda x: np.concatenate([x, x + 1]),
    "numpy operand": lambda x: x + np.arange(6),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_dask_operations_keep_the_chunk_type(local, name):
    values = sample((10, 6))
    result = PROGRAMS[name](to_dask(values, (4, 3)))
    assert_same(result.compute(), PROGRAMS[name](values), 16, 10)


@pytest.mark.parametrize("axis", [None, 0])
def test_argmax_merges_records_on_the_host_and_says_so(local, axis):
    values = sample((10, 6))
    with pytest.warns(ca.HostFallbackWarning):
        assert_same(from_dask(to_dask(values, (4, 3)).argmax(axis)), values.argmax(axis))


def test_arrays_defer_to_dask_arrays(local):
    values = sample((6, 6))
    x, y = ca.asarray(values), to_dask(values, 3)
    for result, expected in [(x + y, 2 * values), (y + x, 2 * values), (x @ y, values @ values)]:
        assert isinstance(result, da.Array)
        assert_same(result.compute(), expected, 16, 10)


def test_percentiles_are_those_of_numpy_chunks(local):
    x = da.from_array(sample(40), 10)
    np.testing.assert_allclose(da.percentile(to_dask(x), [25, 50]).compute(), da.percentile(x, [25, 50]).compute())


@pytest.mark.parametrize("source", [np.asarray, np.ndarray.tolist, ca.asarray, da.from_array])
@pytest.mark.parametrize("shape", [(), (0,), (5, 4)])
def test_round_trip(local, source, shape):
    values = sample(shape, "float64")
    x = to_dask(source(values), 2)
    assert isinstance(x._meta, ca.Array)
    assert x.chunks == da.from_array(values, 2).chunks
    assert_same(from_dask(x), values)


def test_later_writes_do_not_reach_the_dask_array(local):
    x = ca.arange(6)
    chunked = to_dask(x, 2)
    x[:] = 0
    assert_same(from_dask(chunked), np.arange(6))


def test_tokens_follow_values_and_sizes_compute_nothing(local):
    x = ca.arange(100.0)
    pending = x + 1
    assert sizeof(pending) == sizeof(ca.broadcast_to(x, (9, 100))) == 800
    assert not is_computed(pending)
    before = tokenize(x)
    assert before == tokenize(pending - 1) != tokenize(x.reshape(10, 10))
    x[3] = 0
    assert tokenize(x) != before


def test_values_are_sent_as_a_frame_of_their_own(local):
    values = sample((300, 200))
    header, frames = serialize(ca.asarray(values).T, on_error="raise")
    assert values.nbytes in [memoryview(frame).nbytes for frame in frames]
    assert_same(deserialize(header, frames), values.T)


def test_threads_leave_computed_chunks_on_the_device():
    values = sample((8, 8), "float32")
    with ca.profile() as profile:
        x = (to_dask(values, 4) * 2 + 1).persist(scheduler="threads")
    assert [is_computed(chunk) for chunk in dict(x.dask).values()] == [True] * 4
    assert profile.launches == 4
    assert profile.bytes_to_host == 0


@pytest.mark.parametrize("dtype", quick(INEXACT, "float32", "complex128"))
@pytest.mark.parametrize("columns", [(), (3,)])
def test_cholesky_solve(local, dtype, columns):
    a, b = positive_definite(11, dtype), sample((11, *columns), dtype)
    x = cholesky_solve(to_dask(np.tril(a), (4, 5)), to_dask(b, 2))
    assert x.dtype == dtype
    assert_same(x.compute(), np.linalg.solve(a, b), 50, 1)


@pytest.mark.parametrize("dtype", quick(INEXACT, "float32", "complex128"))
@pytest.mark.parametrize(("shape", "columns"), [((41, 5), ()), ((41, 5), (3,)), ((4, 6), ())])
def test_lstsq(local, dtype, shape, columns):
    a, b = sample(shape, dtype), sample((shape[0], *columns), dtype, seed=1)
    assert_fit(lstsq(to_dask(a, (5, 3)), b), a, b)


@pytest.mark.parametrize("rcond", [None, 0.5])
def test_lstsq_finds_the_rank(local, rcond):
    a, b = sample((60, 3), "float64") @ sample((3, 5), "float64", seed=1), sample(60, "float64", seed=2)
    assert_fit(lstsq(to_dask(a, 20), b, rcond), a, b, rcond)


def test_integer_and_empty_systems(local):
    assert_same(cholesky_solve(to_dask(4 * np.eye(3, dtype=int), 2), [4, 8, 12]).compute(), np.arange(1.0, 4))
    assert_same(cholesky_solve(np.empty((0, 0)), np.empty(0)).compute(), np.empty(0))
    assert_same(lstsq(np.empty((0, 2)), np.empty(0))[0].compute(), np.zeros(2))


def test_bad_input(local):
    square, vector = np.eye(4), to_dask(np.ones(4), 2)
    for error, message, call in [
        (np.linalg.LinAlgError, "square", lambda: cholesky_solve(square[:, :3], vector)),
        (np.linalg.LinAlgError, "rows", lambda: lstsq(square, vector[:3])),
        (np.linalg.LinAlgError, "dimensions", lambda: lstsq(vector, vector)),
        (np.linalg.LinAlgError, "positive definite", lambda: cholesky_solve(-square, vector).compute()),
        (ValueError, "unknown", lambda: lstsq(square, vector[vector > 0])),
        (TypeError, "Dask array", lambda: from_dask(square)),
        (TypeError, "U1", lambda: to_dask(np.array(["a"]))),
        (TypeError, "masked", lambda: to_dask(np.ma.masked_equal(square, 0))),
        (TypeError, "sequence", lambda: DevicePlugin("gpu")),
        (ValueError, "at least one", lambda: DevicePlugin([])),
        (ValueError, "memory_limit", lambda: DevicePlugin(memory_limit=0)),
        (ValueError, "workers_per_host", lambda: DevicePlugin(workers_per_host=0)),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize(("in_host_memory", "expected"), [(False, [3000, 6000, 3000]), (True, [2000] * 3)])
def test_workers_take_devices_in_turn_and_share_them(describe_device, monkeypatch, in_host_memory, expected):
    backend = describe_device(shares_host_memory=in_host_memory)
    monkeypatch.setattr(_plugin.selection, "backend_for", lambda choice: backend)
    plugin = DevicePlugin([0, 1], memory_limit=6000)
    shares = [plugin._share(seat, 3, 40_000) for seat in range(3)]
    assert [each["device"] for each in shares] == [0, 1, 0]
    assert [each["memory_limit"] for each in shares] == expected
    assert {each["host_memory_limit"] for each in shares} == {10_000}


def test_a_new_worker_takes_the_seat_of_a_dead_one():
    workers = {name: SimpleNamespace(address=name, host=name[0]) for name in ("a1", "a2", "b1")}
    scheduler = SimpleNamespace(id="seats", workers=workers)
    assert [_plugin._take_seat(name, scheduler) for name in workers] == [(0, 2), (1, 2), (0, 1)]
    workers["a3"] = SimpleNamespace(address="a3", host="a")
    del workers["a1"], workers["a2"]
    assert _plugin._take_seat("a3", scheduler) == (0, 2)


@pytest.mark.thorough
def test_chunks_beyond_the_budget(tiny_budget):
    a, b = positive_definite(96), sample(96)
    x = cholesky_solve(to_dask(a, 48), b).compute(scheduler="synchronous")
    assert_same(x, np.linalg.solve(a, b), 100, 1)


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": "spawn"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            env={"CLARRAY_FALLBACK": "raise"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.register_plugin(DevicePlugin(memory_limit="64MiB"))
        yield client


@pytest.fixture
def cluster(client):
    with dask.config.set(scheduler=client), client.as_current():
        yield client


def worker_budgets(client):
    return list(client.run(lambda: options.current().memory_limit).values())


def start_counting(client):
    """Count every kernel that a worker launches, whichever thread asks."""

    def start(dask_worker):
        from clarray.backends import profiling

        dask_worker.launch_counter = profile = ca.profile()
        profiling.active = lambda: (profile,)

    client.run(start)


def launches(client):
    return list(client.run(lambda dask_worker: dask_worker.launch_counter.launches).values())


@pytest.mark.thorough
def test_cluster_matches_numpy_with_kernels_on_both_workers(cluster):
    assert worker_budgets(cluster) == [32 << 20] * 2
    start_counting(cluster)
    values = sample((64, 64))
    x = to_dask(values, 32)
    result = (np.tanh(x) * 2 + x).persist()
    wait(result)
    assert sum(launches(cluster)) == 4  # one fused kernel a chunk, before anything read them
    assert_same(from_dask(result), np.tanh(values) * 2 + values, 8, 1)
    assert_same(dask.compute(x.sum(), x.mean(0), x.max(1)), (values.sum(), values.mean(0), values.max(1)), 64, 10)
    assert_same(from_dask(x @ x), values @ values, 64, 10)
    assert all(launches(cluster))


@pytest.mark.thorough
def test_cluster_solves(cluster):
    start_counting(cluster)
    a, b = positive_definite(96), sample(96)
    assert_same(from_dask(cholesky_solve(to_dask(a, 32), b)), np.linalg.solve(a, b), 100, 1)
    a, b = sample((400, 6)), sample(400, seed=1)
    assert_fit(lstsq(to_dask(a, (50, 6)), b), a, b)
    assert all(launches(cluster))


@pytest.mark.thorough
def test_cluster_survives_a_killed_worker(cluster, tmp_path):
    reached, released = tmp_path / "reached", tmp_path / "released"

    def hold_last_tile(tile, block_id=None):
        if block_id == (2, 2) and not released.exists():
            (tmp_path / "pid").write_text(str(os.getpid()))
            (tmp_path / "pid").rename(reached)
            time.sleep(120)
        return tile

    a, b = positive_definite(96), sample(96)
    tiles = to_dask(a, 32).persist()
    wait(tiles)
    before = set(cluster.run(os.getpid).values())
    future = cluster.compute(cholesky_solve(tiles.map_blocks(hold_last_tile, meta=tiles._meta), b))
    deadline = time.monotonic() + 120
    while not reached.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    victim = int(reached.read_text())
    assert victim in before
    assert not future.done()
    released.touch()
    psutil.Process(victim).kill()
    assert_same(future.result(timeout=120), np.linalg.solve(a, b), 100, 1)

    cluster.wait_for_workers(2, timeout=120)
    assert victim not in cluster.run(os.getpid).values()
    assert worker_budgets(cluster) == [32 << 20] * 2


@pytest.mark.thorough
def test_removing_the_plugin_restores_the_options(cluster):
    cluster.unregister_worker_plugin("clarray")
    assert worker_budgets(cluster) == [options.current().memory_limit] * 2
    cluster.register_plugin(DevicePlugin(memory_limit="64MiB"))

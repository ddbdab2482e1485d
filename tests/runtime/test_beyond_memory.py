"""Large work inside small limits, measured where buffers are made."""

import gc
import itertools
import threading
import time
import weakref

import numpy as np
import pyopencl as cl
import pytest
from factorisations import assert_within_condition
from support import assert_same, output_of, sample, scaled_residual

import clarray as ca
from clarray.backends.opencl.memory import staging

MIB = 2**20
COMPLETE = cl.command_execution_status.COMPLETE


class Meter:
    def __init__(self):
        self.live = self.peak = self.largest = 0

    def add(self, size):
        self.live += size
        self.peak, self.largest = max(self.peak, self.live), max(self.largest, size)


@pytest.fixture
def limited(monkeypatch, device):
    """32 MiB in buffers of 8 MiB, by the profile's count and by the driver's."""
    meter = Meter()

    class CountedBuffer(cl.Buffer):
        def __init__(self, context, flags, size=0, hostbuf=None):
            super().__init__(context, flags, size, hostbuf)
            if not flags & cl.mem_flags.ALLOC_HOST_PTR:  # staging buffers are host memory
                meter.add(size)
                weakref.finalize(self, meter.add, -size)

    with ca.config(memory_limit="32MiB", max_buffer="8MiB"):
        device.memory.follow_options()
        gc.collect()
        device.memory.pool.collect()
        device.memory.pool.trim(0)  # or buffers that earlier tests left would be reused, and not counted
        monkeypatch.setattr(cl, "Buffer", CountedBuffer)
        with ca.profile() as profile:
            yield profile
    assert 0 < meter.peak <= 32 * MIB
    assert 0 < meter.largest <= 8 * MIB
    assert 0 < profile.peak_device_bytes <= 32 * MIB
    assert 0 < profile.largest_buffer <= 8 * MIB


@pytest.mark.thorough
def test_matmul_moves_little_more_than_it_must(limited):
    n = 3000
    a, b = sample((n, n)), sample((n, n), seed=1)
    assert_same(ca.asarray(a) @ ca.asarray(b), a @ b, ulps=64, scale=n**0.5)
    # The best square blocking keeps one block of the result that fills the budget.
    best = 8 * (2 * n**3 / (32 * MIB / 8) ** 0.5 + n**2)
    assert limited.bytes_to_device + limited.bytes_to_host <= 2 * best


def test_solve(limited):
    """The singular values lie within 2√n of 3√n, so the condition is at most 5. A sum of n terms loses √n roundings."""
    n = 3000
    a, b = sample((n, n)), sample(n, seed=1)
    a[np.random.default_rng(0).permutation(n), np.arange(n)] += 3 * n**0.5  # so the pivots lie anywhere
    assert_within_condition(ca.linalg.solve(a, b), np.linalg.solve(a, b), 5 * n**0.5)


def test_a_chain_runs_tile_by_tile(limited):
    host = np.random.default_rng(0).random((8192, 8192))
    x = ca.asarray(host)
    loaded = limited.bytes_to_device
    mean = host.mean(0)
    expected = np.maximum(host.max(0) - mean, mean - host.min(0)).max()
    assert_same(abs(x - x.mean(0)).max(), expected, ulps=64)
    assert limited.bytes_to_device - loaded <= 2.01 * x.nbytes
    assert limited.bytes_to_host <= 33 * MIB  # only what was first put on the device is ever written back


def test_many_live_arrays_used_in_turn(limited):
    arrays = [ca.asarray(np.full(MIB, float(index))) for index in range(40)]
    for _ in range(2):
        for array in arrays:
            array += 1
            ca.evaluate(array)
    assert [float(array.mean()) for array in arrays] == [index + 2 for index in range(40)]
    written = limited.bytes_to_host
    assert [float(array.max()) for array in arrays] == [index + 2 for index in range(40)]
    assert limited.bytes_to_host - written == 40 * 8  # clean tiles leave without being written back


@pytest.mark.thorough
def test_a_triangular_solve_with_many_right_hand_sides(limited):
    t, b = np.tril(sample((1500, 1500))) + 100 * np.eye(1500), sample((1500, 10_000), seed=1)
    assert scaled_residual(t, ca.asnumpy(ca.linalg.solve_triangular(t, b, lower=True)), b) < 1


def test_eviction_spares_what_the_plan_needs_soonest():
    with ca.config(memory_limit="16MiB"):
        kept, *others = (ca.asarray(np.ones(MIB // 4)) for _ in range(24))
        totals = [(kept * each).sum() if index % 8 == 0 else each.sum() for index, each in enumerate(others)]
        with ca.profile() as profile:
            ca.evaluate(*totals)
        assert profile.bytes_to_device <= 24 * kept.nbytes
        assert [float(total) for total in totals] == [MIB // 4] * 23


def test_limits_can_change_under_live_arrays():
    x = ca.asarray(sample((300, 300)))
    with ca.config(memory_limit="96KiB", max_buffer="8KiB"), ca.profile() as profile:
        y = x.T + 1
        y[7] = x[:, 0]
        ca.evaluate(y)
    assert profile.largest_buffer <= 8192
    expected = sample((300, 300)).T + 1
    expected[7] = sample((300, 300))[:, 0]
    assert_same(y - x, expected - sample((300, 300)))


def test_values_move_between_backends():
    x = ca.asarray(sample(10)) * 2
    with ca.config(device="numpy"):
        y = x + 1
        ca.evaluate(y)
    assert_same(y * x, (sample(10) * 2 + 1) * (sample(10) * 2))


@pytest.mark.thorough
def test_more_than_2_31_elements():
    count = 2**31 + 1001
    assert int((ca.arange(count) >= 2**31 - 5).sum()) == 1006
    assert_same(ca.arange(2**33)[2**32 :: 2**31], np.array([2**32, 2**32 + 2**31]))


@pytest.mark.thorough
def test_more_than_2_31_stored_elements():
    x = ca.zeros(2**31 + 1001, np.int8)
    x[-3], x[2**31 - 1 : 2**31 + 1] = 5, 2
    ca.evaluate(x)
    assert (int(x.sum()), int(x.argmax())) == (9, 2**31 + 998)
    assert_same(x[2**31 - 2 : 2**31 + 2], np.array([0, 2, 2, 0], np.int8))


@pytest.mark.thorough
def test_a_file_larger_than_all_limits_is_reduced_in_little_memory(tmp_path):
    path = tmp_path / "large.npy"
    file = np.lib.format.open_memmap(path, "w+", np.float64, (2**15, 2**14))  # 4 GiB, sparse on most systems
    file[::1000] = 1
    del file
    code = f"""
        import threading, time, psutil, clarray as ca
        peak = 0
        def watch():
            global peak
            while True:
                memory = psutil.Process().memory_info()
                peak = max(peak, memory.rss - getattr(memory, "shared", 0))
                time.sleep(0.01)
        threading.Thread(target=watch, daemon=True).start()
        print(float((ca.load({str(path)!r}, mmap_mode="r") * 2).sum(0).max()), peak)
    """
    total, peak = output_of(code, CLARRAY_MEMORY_LIMIT="256MiB", CLARRAY_HOST_MEMORY_LIMIT="256MiB").split()
    path.unlink()
    assert float(total) == 66
    assert int(peak) < 2**30


@pytest.mark.thorough
def test_work_grows_only_as_the_job_does(tiny_budget):
    def cost(rows):
        x = ca.asarray(sample((rows, 64)))
        with ca.profile() as profile:
            ca.evaluate((x @ ca.asarray(sample((64, 64))) + 1).sum(0))
        return profile

    small, large = cost(512), cost(5120)
    assert large.launches <= 11 * small.launches
    assert large.bytes_to_device <= 13 * small.bytes_to_device
    assert large.peak_device_bytes <= 96 * 1024


@pytest.mark.parametrize("wanted", [True, False])
def test_long_runs_show_progress(tiny_budget, monkeypatch, capsys, wanted):
    monkeypatch.setattr("clarray.backends.support.progress.QUIET_SECONDS", 0)
    with ca.config(progress=wanted):
        ca.evaluate(ca.arange(10_000) + 1)
    assert ("block" in capsys.readouterr().err) == wanted


class SlowEvent:
    """Ends late, and only for those who wait."""

    def __init__(self, event):
        self.event, self.command_type, self.is_over = event, event.command_type, False

    def wait(self):
        time.sleep(0.05)
        self.event.wait()
        self.is_over = True


@pytest.mark.parametrize("chunks", [1, 8])
@pytest.mark.parametrize("in_background", [False, True])
def test_copies_are_queued_one_at_a_time_and_only_once_their_buffer_is_ready(
    portable_gpu, monkeypatch, in_background, chunks
):
    """Either fault has crashed NVIDIA's driver."""
    device, values = portable_gpu.device, sample(chunks * MIB // 4, "f4")
    monkeypatch.undo()  # poisoning would replace the event of the buffer's creation
    enqueue_copy, alone, seen = cl.enqueue_copy, threading.Lock(), []

    def watched(*args, **kwargs):
        is_alone = alone.acquire(blocking=False)
        seen.append((is_alone, ready.is_over))
        time.sleep(0.005)
        if is_alone:
            alone.release()
        return enqueue_copy(*args, **kwargs)

    monkeypatch.setattr(cl, "enqueue_copy", watched)
    monkeypatch.setattr(staging, "_CHUNK_BYTES", MIB)
    block, transfers, back = device.memory.pool.create(values.nbytes), device.memory.transfers, np.empty_like(values)
    assert block.last_use.command_type == cl.command_type.MIGRATE_MEM_OBJECTS
    for _ in ("fresh", "used"):
        ready = block.last_use = SlowEvent(block.last_use)
        if in_background:
            transfers.start_upload(block, values, values.dtype).result()
        else:
            transfers.upload(block, values, values.dtype)
        transfers.download(block, back)
    assert seen == [(True, True)] * 4 * chunks
    assert np.array_equal(back, values)


@pytest.fixture
def background_transfers(portable_gpu, monkeypatch):
    """Small tiles take the way of large ones."""
    for module in ("tiled.operand", "tiled.storage", "memory.residency", "memory.transfers"):
        monkeypatch.setattr(f"clarray.backends.opencl.{module}.LARGE_BYTES", 512)
    portable_gpu.device.memory.follow_options()  # which ends a budget that an earlier test has lowered
    with ca.config(memory_limit="128KiB"):
        yield


@pytest.mark.thorough
@pytest.mark.parametrize("transposed", [False, True])
def test_bands_are_loaded_and_saved_in_the_background(background_transfers, transposed):
    host, b = sample((220, 220)), sample(220, seed=1)
    a, host = (ca.asarray(host).T, host.T) if transposed else (ca.asarray(host), host)
    with ca.profile() as profile:
        assert scaled_residual(host, ca.asnumpy(ca.linalg.solve(a, b)), b) < 1
        assert scaled_residual(host, ca.asnumpy(ca.linalg.lu_solve(ca.linalg.lu_factor(a), b)), b) < 1
    assert profile.peak_device_bytes <= 128 * 1024


@pytest.mark.thorough
@pytest.mark.parametrize("transposed", [False, True])
def test_the_factors_of_a_product_are_loaded_in_the_background(background_transfers, transposed):
    left, right = np.rint(4 * sample((2, 150, 150)))
    a, left = (ca.asarray(left).T, left.T) if transposed else (ca.asarray(left), left)
    with ca.profile() as profile:
        assert_same(a @ right + 1, left @ right + 1)
        assert_same(a[3:, 5:] @ a[:-5, :20], left[3:, 5:] @ left[:-5, :20])
    assert profile.peak_device_bytes <= 128 * 1024


@pytest.mark.thorough
@pytest.mark.parametrize("error", [cl.MemoryError, KeyboardInterrupt])
@pytest.mark.parametrize(("target", "failing"), [(cl.Buffer, 3), (cl.Buffer, 150), (np.ndarray, 40)])
def test_a_background_copy_fails(background_transfers, monkeypatch, error, target, failing):
    host, b = sample((220, 220)), sample(220, seed=1)
    a, enqueue_copy, numbers = ca.asarray(host), cl.enqueue_copy, itertools.count()

    def unreliable(*args, **kwargs):
        is_in_background = threading.current_thread() is not threading.main_thread()
        if is_in_background and isinstance(args[1], target) and next(numbers) == failing:
            raise error("injected")
        return enqueue_copy(*args, **kwargs)

    monkeypatch.setattr(cl, "enqueue_copy", unreliable)
    if error is KeyboardInterrupt:
        with pytest.raises(error):
            ca.linalg.solve(a, b)
    assert scaled_residual(host, ca.asnumpy(ca.linalg.solve(a, b)), b) < 1
    assert next(numbers) > failing
    assert_same(a, host)


def test_a_buffer_is_not_reused_under_an_upload_that_nobody_wants_any_more(portable_gpu, monkeypatch):
    memory, values = portable_gpu.device.memory, sample(MIB // 4, "f4")
    monkeypatch.undo()
    gate, enqueue_copy = cl.UserEvent(portable_gpu.device.context), cl.enqueue_copy
    monkeypatch.setattr(cl, "enqueue_copy", lambda *args, **kwargs: enqueue_copy(*args, wait_for=[gate], **kwargs))
    memory.follow_options()
    tile = memory.new_tile(values.nbytes, values.dtype)
    tile.borrowed = values
    threading.Timer(0.2, gate.set_status, [COMPLETE]).start()
    memory.prefetch(tile, values.shape)
    tile.loading.result()
    arrived = tile.block.last_use
    del tile
    memory.allocate(values.nbytes)
    assert arrived.command_execution_status == COMPLETE

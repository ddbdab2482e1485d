"""Whatever fails, the error is clear, arrays keep their values, and the next computation works."""

import errno
import itertools
import os
import pickle
import shutil
import weakref

import numpy as np
import pyopencl as cl
import pytest
from support import assert_same, run_python, sample

import clarray as ca
from clarray.backends.opencl.memory import spill
from clarray.backends.opencl.memory.pool import Pool
from clarray.backends.opencl.memory.spill import SpillFile


def failing(monkeypatch, owner, name, error, when):
    """Make a function raise on the calls whose number `when` accepts. Returns the numbers of those calls."""
    real, numbers, failures = getattr(owner, name), itertools.count(), []

    def wrapper(*args, **kwargs):
        if when(number := next(numbers)):
            failures.append(number)
            raise error()
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, name, wrapper)
    return failures


@pytest.fixture
def spilling(tiny_budget, tmp_path):
    with ca.config(host_memory_limit="16KiB", spill_dir=tmp_path / "spill"):
        yield tmp_path / "spill"


def test_tiles_spill_to_a_private_file_with_no_name(spilling, families):
    with ca.profile() as profile:
        x = ca.asarray(sample((200, 200)))
        x[::3] += x.T[::3]
        expected = sample((200, 200))
        expected[::3] += expected.T[::3].copy()
        assert_same(x, expected)
    assert profile.bytes_to_disk > x.nbytes / 2
    assert list(spilling.iterdir()) == []
    assert os.name != "posix" or spilling.stat().st_mode & 0o077 == 0


def test_a_full_disk_names_the_cure(spilling, monkeypatch):
    x = ca.asarray(sample((200, 200)))
    y = x + 1
    with monkeypatch.context() as patch:
        failing(patch, SpillFile, "write", lambda: OSError(errno.ENOSPC, "No space left on device"), lambda n: n > 5)
        with pytest.raises(OSError, match=r"cannot spill \d KiB.*spill_dir") as raised:
            ca.evaluate(y)
    assert raised.value.errno == errno.ENOSPC
    assert_same([x, y], [sample((200, 200)), sample((200, 200)) + 1])


@pytest.fixture
def small_disk(spilling, monkeypatch):
    """It has 1 MiB to spare, less what is spilled. So nothing here can fill the real one."""
    real, write, files = shutil.disk_usage, SpillFile.write, weakref.WeakSet()
    monkeypatch.setattr(SpillFile, "write", lambda file, raw: files.add(file) or write(file, raw))

    def usage(folder):
        return real(folder)._replace(free=spill._LEFT_FREE + 2**20 - sum(file.length for file in files))

    monkeypatch.setattr(shutil, "disk_usage", usage)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ca.ones((2**24, 2**24)) + 1,
        lambda: ca.ones((2**24, 2**24)).cumsum(0),
        lambda: ca.ones((2**12, 2)) @ ca.ones((2, 2**12)),
        lambda: ca.linalg.solve(ca.eye(2**22), ca.ones(2**22)),
        lambda: ca.sort(ca.arange(2**45)),
        lambda: ca.bincount([2**42]),
        lambda: ca.asarray(np.broadcast_to(np.ones(3), (2**45, 3))),
    ],
    ids=["map", "scan", "product", "solve", "sort", "bincount", "upload"],
)
def test_an_array_that_fits_nowhere_is_refused_before_it_spills(make, small_disk):
    with ca.profile() as profile, pytest.raises(MemoryError, match=r"shape .* takes \d+ .iB.*spill_dir") as raised:
        ca.evaluate(make())
    assert profile.bytes_to_disk < 2**18  # inputs and older arrays
    assert isinstance(raised.value, OSError)
    assert pickle.loads(pickle.dumps(raised.value)).errno == errno.ENOSPC  # as a worker process hands it on
    assert_same(ca.arange(5) + 1, np.arange(5) + 1)


def test_spilling_stops_short_of_filling_the_disk(small_disk):
    first = ca.asarray(sample((300, 600), "float32"))
    with pytest.raises(OSError, match="cannot spill"):
        ca.asarray(sample((300, 600), "float32"))
    assert_same(first, sample((300, 600), "float32"))


def test_a_mapped_file_needs_no_room(small_disk, tmp_path):
    expected = sample((500, 500))
    np.save(tmp_path / "x.npy", expected)
    x = ca.load(tmp_path / "x.npy", mmap_mode="c")
    x[7, 7] = expected[7, 7] = 100
    assert_same(x.max(0), expected.max(0))


def test_a_budget_too_small_for_one_step():
    a = ca.asarray(sample((300, 300)))
    with ca.config(max_buffer="1KiB"), pytest.raises(MemoryError, match=r"KiB.*max_buffer"):
        ca.linalg.solve(a, a[0])
    with ca.config(memory_limit=24), pytest.raises(MemoryError, match="memory_limit"):
        ca.evaluate(a[0, :3] + a[1, :3] * a[2, :3])
    assert_same(a, sample((300, 300)))


def test_the_budget_shrinks_when_another_program_holds_memory(device, monkeypatch):
    create = Pool.create

    def crowded(pool, size, memory=None):
        if pool.in_use + pool.idle_bytes + size > 3 << 20:
            raise cl.MemoryError("out of memory")
        return create(pool, size, memory)

    with ca.config(memory_limit="64MiB"):
        a = ca.asarray(sample((700, 700)))
        monkeypatch.setattr(Pool, "create", crowded)
        assert_same(a @ a + 1, sample((700, 700)) @ sample((700, 700)) + 1, ulps=64, scale=30)
        assert device.memory.limits.device <= 4 << 20


def test_a_driver_that_always_refuses(monkeypatch):
    x = ca.asarray(sample(12_345))
    with ca.config(memory_limit="65MiB"):
        with monkeypatch.context() as patch:
            failing(patch, Pool, "create", lambda: cl.MemoryError("out of memory"), lambda _: True)
            with pytest.raises(MemoryError, match="Another program"):
                ca.evaluate(x + 1)
        assert_same(x + 1, sample(12_345) + 1)


def test_ctrl_c_waits_for_an_overwrite():
    code = """
        import signal, numpy as np, pyopencl as cl, clarray as ca
        x = ca.asarray(np.zeros(2 * 10**6, "float32"))
        x += 1
        launch = cl.enqueue_nd_range_kernel
        cl.enqueue_nd_range_kernel = lambda *args: (launch(*args), signal.raise_signal(signal.SIGINT))[0]
        try:
            ca.evaluate(x)
        except KeyboardInterrupt:
            cl.enqueue_nd_range_kernel = launch
            print(ca.asnumpy(x).mean())
    """
    assert run_python(code).stdout.strip() == "1.0"


def test_a_failed_build_gives_the_log_and_the_source(device, tmp_path):
    with ca.config(cache_dir=tmp_path), pytest.raises(ca.DeviceError, match="no_such_name") as raised:
        device.build("broken", "kernel void broken() { no_such_name = 1; }", 1)
    (saved,) = (tmp_path / "kernels").glob("failed-*.cl")
    assert str(saved) in str(raised.value)

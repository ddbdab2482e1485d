"""Whatever fails, the error is clear, arrays keep their values, and the next computation works."""

import errno
import itertools
import os

import pyopencl as cl
import pytest
from support import assert_same, run_python, sample

import clarray as ca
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
        x = ca.asarray(np.zeros(10**6))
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

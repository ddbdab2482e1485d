"""Long use, many threads, and forks. `CLARRAY_TEST_REPEATS` asks for a longer use."""

import gc
import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyopencl as cl
import pytest
from support import TINY, assert_same, output_of, quick, sample

import clarray as ca
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.tile import Tile
from clarray.ops.ir.node import Node


def census(device):
    """What a leak would make grow: things that can be counted exactly, and Python's objects."""
    ca.synchronize()
    device.compiler.dismiss_workers()  # idle ones end when they choose
    gc.collect()
    device.memory.collect()
    objects, process = gc.get_objects(), psutil.Process()
    kinds = Counter(map(type, objects))
    referred = {id(each) for each in gc.get_referents(*objects) if issubclass(type(each), cl.Event | cl.Buffer)}
    exact = {
        "bytes": device.memory.pool.in_use,
        "threads": threading.active_count(),
        "files": process.num_fds() if os.name == "posix" else len(process.open_files()),
        **{kind.__name__: kinds[kind] for kind in (Node, Tile, Block)},
    }
    return exact, {"objects": len(objects), "events and buffers": len(referred)}, process.memory_info().rss


def assert_flat(device, work, times):
    for _ in range(50):
        work()
    census(device)  # looking at every object wakes other libraries' lazy ones, which then make more
    exact, rough, memory = census(device)
    for _ in range(times):
        work()
    exact_after, rough_after, memory_after = census(device)
    print(f"before: {exact | rough}, {memory} bytes\nafter:  {exact_after | rough_after}, {memory_after} bytes")
    assert exact_after == exact
    assert all(rough_after[name] - count < 100 for name, count in rough.items()), (rough, rough_after)
    assert memory_after - memory < 16 << 20


@pytest.mark.thorough
def test_repeated_calls_leak_nothing(device):
    a, x = ca.asarray(sample((24, 24))), sample(24)

    def work():
        y = ca.blas.symv(1.0, a, ca.asarray(x))
        ca.asnumpy(ca.blas.syr2(1.0, y, y, a=a) @ a)

    assert_flat(device, work, int(os.environ.get("CLARRAY_TEST_REPEATS", "2000")))


@pytest.mark.parametrize("times", quick([200, 2000], 200))
def test_short_lived_threads_leak_nothing(device, times):
    a, answers = ca.asarray(np.arange(9)), Counter()

    def work():
        thread = threading.Thread(target=lambda: answers.update([int(a.sum())]))
        thread.start()
        thread.join()

    assert_flat(device, work, times)
    assert list(answers) == [36]
    assert answers[36] > times


@pytest.mark.thorough
def test_spilling_again_and_again_leaks_nothing(device, tmp_path):
    with ca.config(**TINY, host_memory_limit="16KiB", spill_dir=tmp_path):
        a = ca.asarray(sample(16_384))
        assert_flat(device, lambda: ca.evaluate(a + 1), 110)


def test_threads_share_arrays_under_a_tight_budget(tmp_path):
    host = sample(6144).round()
    start = threading.Barrier(8)

    def work(number):
        with ca.config(**TINY, host_memory_limit="32KiB", spill_dir=tmp_path), ca.profile() as profile:
            own, expected = ca.asarray(host + number), host + number
            start.wait(60)
            for pending, factor in shared:
                own += pending
                expected += host * factor
                assert_same(pending, host * factor)
                assert_same(own, expected)
        return profile.peak_device_bytes

    with ca.config(**TINY):
        base = ca.asarray(host)
        shared = [(base * factor, factor) for factor in range(2, 8)]
        del base
        with ThreadPoolExecutor(8) as threads:
            assert max(threads.map(work, range(8))) <= 96 << 10


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only POSIX systems fork")
def test_a_child_forked_in_the_middle_of_a_computation_never_hangs():
    """It inherits a lock that no thread of its own will release."""
    code = """
        import os, signal, threading, numpy as np, pyopencl as cl, clarray as ca
        stored = ca.asarray([1.0, 2.0], "float32")
        pending, inside = stored * 2, threading.Event()
        cl.enqueue_nd_range_kernel = lambda *_: (inside.set(), threading.Event().wait())
        threading.Thread(target=ca.evaluate, args=[stored * 3], daemon=True).start()
        assert inside.wait(60), "no kernel was launched"
        if os.fork():
            os._exit(os.wait()[1] != 0)
        signal.alarm(60)
        for use in (
            lambda: ca.asarray([1.0]),
            lambda: np.asarray(stored),
            lambda: float(pending[0]),
            lambda: ca.linalg.inv(stored + ca.eye(2)),
            lambda: ca.jit(lambda x: x + 1)(stored),
            ca.synchronize,
            ca.devices,
        ):
            try:
                use()
            except ca.DeviceError as error:
                print("spawn" in str(error), flush=True)
    """
    assert output_of(code).split() == ["True"] * 7


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only POSIX systems fork")
def test_a_forked_child_frees_nothing_of_the_driver():
    code = """
        import os, pyopencl as cl, clarray as ca
        from clarray.backends.runtime import selection
        class Event(cl.UserEvent):
            __module__ = "pyopencl"
            def __del__(self, write=os.write):
                write(1, b"freed ")
        events = [Event(selection.current_backend().device.context)]
        events[0].set_status(cl.command_execution_status.COMPLETE)  # or a driver may wait for it at exit
        if os.fork():
            os.wait()
    """
    assert output_of(code) == "freed"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only POSIX systems fork")
def test_a_forked_child_exits_without_waiting_for_its_parents_work():
    code = """
        import os, signal, numpy as np, pyopencl as cl, clarray as ca
        from clarray.backends.runtime import selection
        queue = selection.current_backend().device.memory.pool._queues.current
        gate = cl.UserEvent(queue.context)
        float(((kept := ca.asarray(np.ones(1000, "f4"))) * 2)[0])
        cl.enqueue_barrier(queue, wait_for=[gate])
        ca.evaluate(doubled := ca.asarray(np.ones(1000, "f4")) * 2)
        if os.fork():
            status = os.wait()[1]
            gate.set_status(cl.command_execution_status.COMPLETE)
            print(status, float(doubled.sum()))
        else:
            signal.alarm(30)
    """
    assert output_of(code) == "0 2000.0"

"""Little is queued ahead of Ctrl-C, small launches never wait, and Ctrl-C ends a wait for the device."""

import signal
import threading
from types import SimpleNamespace

import pyopencl as cl
import pytest
from support import assert_same, sample

import clarray as ca
from clarray.backends.opencl.launch import commands, watchdog
from clarray.backends.opencl.memory import transfers


@pytest.fixture
def slow(describe_device, monkeypatch):
    """A device on which a thousand elements are long work."""
    monkeypatch.setattr(watchdog, "_OPERATIONS_PER_UNIT", 1)
    return describe_device(has_watchdog=False, vendor="slow").device


@pytest.fixture
def gate():
    """Holds up a queue until it is opened. The timer opens it if a test would else wait for ever."""
    events = []

    def open_all():
        while events:
            events.pop().set_status(cl.command_execution_status.COMPLETE)

    def close(device):
        events.append(cl.UserEvent(device.context))
        cl.enqueue_barrier(device.queue, wait_for=events[-1:])

    close.open, close.events = open_all, events
    (timer := threading.Timer(60, open_all)).start()
    yield close
    timer.cancel()
    open_all()


@pytest.fixture
def ctrl_c_in_a_wait(monkeypatch):
    """Call it to have Ctrl-C pressed at the next wait for an event."""
    wait = cl.Event.wait

    def interrupted(event):
        monkeypatch.setattr(cl.Event, "wait", wait)
        signal.raise_signal(signal.SIGINT)
        wait(event)

    return lambda: monkeypatch.setattr(cl.Event, "wait", interrupted)


@pytest.mark.parametrize("step", [lambda x: x @ x, lambda x: x * x, lambda x: x.cumsum(0)], ids=["@", "*", "scan"])
def test_two_long_launches_are_queued_and_no_more(slow, gate, ctrl_c_in_a_wait, monkeypatch, step):
    x, launch, launches = ca.asarray(sample((40, 40))), cl.enqueue_nd_range_kernel, []
    ca.asnumpy(step(x))
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda *given: launches.append(0) or launch(*given))
    gate(slow)
    ctrl_c_in_a_wait()
    results = [step(x) for _ in range(9)]
    with pytest.raises(KeyboardInterrupt):
        list(map(ca.evaluate, results))
    assert (len(launches), len(gate.events)) == (2, 1)
    gate.open()
    assert_same(results, [step(sample((40, 40)))] * 9, ulps=64, scale=30)


@pytest.mark.parametrize("size", [1000, 300_000])
@pytest.mark.parametrize("wait", ["read", "synchronize"])
def test_ctrl_c_ends_a_wait_for_the_device(slow, gate, ctrl_c_in_a_wait, size, wait):
    x = ca.asarray(sample(size))
    ca.asnumpy(x * x)
    gate(slow)
    ca.evaluate(y := x * x)
    ctrl_c_in_a_wait()
    with pytest.raises(KeyboardInterrupt):
        ca.asnumpy(y) if wait == "read" else ca.synchronize()
    assert gate.events
    gate.open()
    assert_same(y, sample(size) ** 2)


def test_thousands_of_small_launches_are_queued_without_a_wait(device, gate):
    x = ca.asarray(sample(1000))
    ca.asnumpy(x * x)
    gate(device)
    for _ in range(2000):
        ca.evaluate(x * x)
    assert gate.events


def test_a_fast_card_gets_enough_products_to_stay_busy(describe_device):
    card = {"kind": "gpu", "compute_units": 132, "compute_capability": (9, 0), "max_group": 1024}
    traits = describe_device(**card, has_watchdog=False, shares_host_memory=False).device.traits
    groups, operations = (2048 // 128) ** 2, 2 * 2048**3
    queued = watchdog.groups_at_once(traits, groups, operations) / groups
    assert 0.05 < queued * operations / 50e12 < 0.5  # seconds at 50 TFLOP/s


def test_pyopencls_public_calls_will_do(monkeypatch):
    x = sample(99)
    monkeypatch.setattr(commands, "_set_bytes", cl.Kernel.set_arg)
    monkeypatch.setattr(transfers, "cl", SimpleNamespace(enqueue_copy=cl.enqueue_copy))
    assert_same((ca.asarray(x) * 3)[5:], (x * 3)[5:])

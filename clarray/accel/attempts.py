"""Running a region on the device, in a thread of its own.

The script waits for that thread, but for the compiler only as long as that can pay. After that NumPy runs the region,
while the abandoned attempt goes on to compile its kernels for the next time. It has changed nothing, so that is safe.
"""

import atexit
import contextvars
import ctypes
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from clarray._loops.variants import is_gpu
from clarray.accel import costs, last_run, probes, quiet, sites
from clarray.accel.regions import device
from clarray.accel.regions.runs import Run, Start, strictly
from clarray.accel.regions.values import Unsuitable, reason_for
from clarray.backends import profiling

COMPILING = "its kernels were being compiled"
_POLL_SECONDS = 0.02
_CHUNK_SECONDS = 1.0  # a loop hands back its state and prints about so often
_CHUNK_TRANSFERS = 20  # and no sooner than after so many times the cost of doing so
_OPERATIONS_FOR_EACH_START = 24
_ABANDONED_SECONDS = 0.5  # of its loops, which by then have shown their kernels
_KERNELS_WAIT = "clarray.backends.opencl.kernels.loops.run", "finish"  # an exception in it stops the kernel
_SHARE_AT_EXIT = 0.1  # of the script's time, for the kernel that is being compiled
# The least that these take. The script does not begin to wait for one that would outlast its patience.
_TRIAL_SECONDS, _MEASURING_SECONDS, _COMPILE_SECONDS = 4.0, 0.5, 0.25


class _Setup(NamedTuple):
    began: float
    least_seconds: float

    def expected_seconds(self) -> float:
        return max(perf_counter() - self.began, self.least_seconds)


class Attempt(threading.Thread):
    latest: "Attempt | None" = None

    def __init__(self, start: Start, count: int, work: costs.Work, pays: Callable[[costs.Rates, int], bool]) -> None:
        """`count` units are expected to do `work`. `pays` judges a count, once the rates are measured."""
        super().__init__(name="clarray-accel", daemon=True)
        self._from: Any = start
        self._count, self._work, self._pays = count, work, pays
        # It has NumPy's errstate and print options. From Python 3.14, `_context` is Thread's own.
        self._callers_context = contextvars.copy_context()
        self._setup: _Setup | None = None  # that is under way
        self._setup_seconds = 0.0
        self._is_cancelled = False
        self._has_ended = threading.Event()  # a Ctrl-C in `join` can make Python take a running thread for dead
        self._abandoned_at: float | None = None
        self._began, self._started_operations = 0.0, 0
        self._run: Any = None
        self.rates: costs.Rates | None = None
        self.outcome: Run | None = None
        self.failure, self.is_too_slow = "", False
        self.gap = 0  # the units before one that failed
        self.seconds = 0.0  # without opening the device and compiling

    def wait(self, patience: float) -> bool:
        """Start, and return whether it has ended without more than `patience` seconds of setting up."""
        Attempt.latest = self
        self.start()
        try:
            while True:
                if self._has_ended.wait(_POLL_SECONDS):
                    self.join()
                    return True
                if (setup := self._setup) and self._setup_seconds + setup.expected_seconds() > patience:
                    break
        except BaseException:
            self._is_cancelled = True
            raise
        else:
            self._abandoned_at = self._elapsed()
            return False
        finally:
            if self.is_alive():
                threading.Thread(target=self._stop_unwanted_loop, name="clarray-accel-watch", daemon=True).start()

    def _stop_unwanted_loop(self) -> None:
        """A compiled loop does not call `_pace`, and may never end."""
        while self.is_alive():
            if (self._is_cancelled or self._has_shown_its_kernels()) and self._waits_for_a_loop():
                self.interrupt()
                return
            self.join(_POLL_SECONDS)

    def _waits_for_a_loop(self) -> bool:
        top = sys._current_frames().get(self.ident or 0)
        frames = traceback.walk_stack(top) if top else ()
        return any((frame.f_globals.get("__name__"), frame.f_code.co_name) == _KERNELS_WAIT for frame, _ in frames)

    def interrupt(self) -> None:
        """clarray stops its kernels, compilers and trials for a Ctrl-C."""
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(KeyboardInterrupt))

    def run(self) -> None:
        try:
            self._callers_context.run(self._attempt)
        except BaseException as error:  # NumPy will run the region, and raise what it should
            self.failure = reason_for(error)
        finally:
            if self._run and (self.failure or self._abandoned_at is not None):
                self.outcome = None
                self._run.close()
            self._from = self._run = self._pays = self._callers_context = None  # type: ignore[assignment]
            self._has_ended.set()

    @contextmanager
    def _setting_up(self, least_seconds: float) -> Iterator[None]:
        """Goes round work that later runs will not repeat, and that takes at least so long."""
        outer = self._setup
        self._setup = setup = outer or _Setup(perf_counter(), least_seconds)
        try:
            yield
        finally:
            self._setup = outer
            self._setup_seconds += 0 if outer else perf_counter() - setup.began

    def _attempt(self) -> None:
        settings = sites.settings
        profiling.around_compiling.set(partial(self._setting_up, _COMPILE_SECONDS))
        with device.settings(settings.device):
            with quiet.warnings_as("ignore"):
                backend = device.open_backend(partial(self._setting_up, _TRIAL_SECONDS), settings.is_forced)
                if settings.device_name != backend.name:
                    settings.device_name = backend.name
                    last_run.keep_kind(is_gpu(backend))
                work = {} if settings.is_forced else self._work
                known = len(probes.known_rates(backend).measured)
                self.rates = rates = probes.rates_for(backend, work, partial(self._setting_up, _MEASURING_SECONDS))
                if len(rates.measured) > known:
                    last_run.keep(rates)
            if not self._pays(rates, self._count):
                self.is_too_slow = True
                raise Unsuitable("the device would be no faster")
            with strictly():
                try:
                    self._run_units(self._count)
                    return
                except Exception:
                    if not 0 < (gap := len(self._run.done)) < self._count or not self._pays(rates, gap):
                        raise
                self.gap = gap
                self._run.close()
                self._run_units(gap)

    def _elapsed(self) -> float:
        """Since the units began, without setting up."""
        now = setup.began if (setup := self._setup) else perf_counter()
        return now - self._began - self._setup_seconds if self._began else 0.0

    def _run_units(self, count: int) -> None:
        self._began, self._started_operations = perf_counter() - self._setup_seconds, 0
        self._run = run = Run(self._from, device.Device(), self._pace)
        is_loop = isinstance(self._from.site, sites.Loop)
        for _ in run.units():
            if len(run.done) == count or (is_loop and (self._pace() or self._has_run_long_enough())):
                break
        run.finish()
        self.seconds, self.outcome = self._elapsed(), run

    def _has_run_long_enough(self) -> bool:
        if self._elapsed() < _CHUNK_SECONDS or not self.rates:
            return False
        memory = self._run.memory
        transfers = {"up": memory.work["up"], "down": memory.bytes_to_bring_back()}
        return self._elapsed() > _CHUNK_TRANSFERS * self.rates.on_device(transfers)

    def _pace(self) -> bool:
        run, elapsed = self._run, self._elapsed()
        if self._is_cancelled:
            raise Unsuitable("it was interrupted")
        if run.arrays.operations - self._started_operations >= _OPERATIONS_FOR_EACH_START:
            self._started_operations = run.arrays.operations
            run.memory.device.keep_up()
        is_timed = elapsed > _CHUNK_SECONDS and not sites.settings.is_forced
        scale = max(self._from.site.host_scale, 1)
        if is_timed and self.rates and elapsed > 2 * (scale * self.rates.on_host(run.memory.work) + _CHUNK_SECONDS):
            raise Unsuitable("the device was slower than NumPy")
        return self._has_shown_its_kernels()

    def _has_shown_its_kernels(self) -> bool:
        return self._abandoned_at is not None and self._elapsed() > self._abandoned_at + _ABANDONED_SECONDS


def is_busy() -> bool:
    return Attempt.latest is not None and Attempt.latest.is_alive()


@atexit.register
def _end_abandoned_attempt() -> None:
    """A thread that is still in the driver when Python ends could crash it."""
    if (attempt := Attempt.latest) is not None and attempt.is_alive():
        attempt.join(_SHARE_AT_EXIT * (perf_counter() - sites.ledger.began))
        attempt._is_cancelled = True
        if attempt.is_alive():
            attempt.interrupt()
            attempt.join()
        device.Device.wait()

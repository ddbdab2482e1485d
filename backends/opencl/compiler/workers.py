"""Processes that compile: several work side by side, and a compiler that crashes or hangs takes only its own."""

import base64
import os
import platform
import signal
import sys
import threading
from collections import OrderedDict
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pyopencl as cl

from clarray.backends.opencl.compiler import building
from clarray.backends.opencl.driver.traits import read_traits
from clarray.backends.opencl.memory.limits import usable_host_memory
from clarray.backends.support import child, folders, locks

SECONDS = 180.0  # for one program, which takes about one
MEMORY = 4 << 30
# How long a worker waits for more work. The first stays for longer, since starting costs more than a small kernel does.
FIRST_IDLE_SECONDS, OTHERS_IDLE_SECONDS = 120.0, 10.0

_MOST_WORKERS = 8
_BYTES_FOR_EACH = 2 << 30  # of the host and of the device. A worker takes about an eighth of that
_JOBS_FOR_EACH = 2
_MOST_UNCLAIMED = 512


class Outcome(NamedTuple):
    """With neither a binary nor an error, no worker could tell, and the caller must compile for itself."""

    binary: bytes = b""
    error: str = ""


@dataclass(eq=False)
class _Job:
    request: child.Message
    outcome: Future[Outcome | None] = field(default_factory=Future)  # None if the job was forgotten
    has_seen_a_death: bool = False

    def end(self, outcome: Outcome | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)


@dataclass
class _Shift:
    """The workers and their jobs, from one dismissal to the next. Each worker has a thread here that feeds it."""

    threads: list[threading.Thread] = field(default_factory=list)
    waiting: OrderedDict[_Job, None] = field(default_factory=OrderedDict)
    unclaimed: OrderedDict[str, _Job] = field(default_factory=OrderedDict)  # until their outcomes have been taken
    running: int = 0
    is_over: threading.Event = field(default_factory=threading.Event)


class CompilePool:
    """A device's workers. They start when there is work, and end when there has been none for a while."""

    def __init__(self, handle: cl.Device) -> None:
        self._handle = handle
        self._most = _most_workers(handle)
        self._changed = threading.Condition()
        self._shift = _Shift()
        self._slots = Path()

    @property
    def is_usable(self) -> bool:
        return self._most > 0 and not sys.is_finalizing()

    def has(self, key: str) -> bool:
        return key in self._shift.unclaimed

    def start(self, key: str, request: child.Message) -> Future[Outcome | None]:
        """Compile a program that will probably be claimed soon."""
        with self._changed:
            unclaimed = self._shift.unclaimed
            if len(unclaimed) == _MOST_UNCLAIMED:
                self.drop(next(iter(unclaimed)))
            unclaimed[key] = job = _Job(request)
            self._add(job)
        return job.outcome

    def drop(self, key: str) -> None:
        with self._changed:
            if job := self._shift.unclaimed.pop(key, None):
                self._shift.waiting.pop(job, None)
                job.end(None)

    def claim(self, key: str, request: child.Message) -> Future[Outcome | None]:
        """Compile this program before any other that is not under way yet. `drop` it once its outcome is taken."""
        with self._changed:
            if not self.has(key):
                self.start(key, request)
            if (job := self._shift.unclaimed[key]) in self._shift.waiting:
                self._shift.waiting.move_to_end(job, last=False)
        return job.outcome

    def expect_work(self) -> None:
        """Start a worker before it is needed, unless the last process that opened one compiled nothing."""
        if not self.is_usable or (sign := _quiet_sign()).exists():
            return
        with suppress(OSError):
            folders.make_private(sign.parent)
            sign.touch()
        with self._changed:
            self._hire(self._shift, at_least=1)

    def dismiss(self, seconds: float = 10.0) -> bool:
        """End all workers, and forget their jobs. Returns whether there were any.

        It waits so long for each to go, since a driver takes seconds to give a process's memory back.
        """
        with self._changed:
            shift, self._shift = self._shift, _Shift()
            threads = list(shift.threads)
            shift.is_over.set()
            for job in shift.unclaimed.values():  # other threads may be waiting for them
                job.end(None)
            self._changed.notify_all()
        for thread in threads:
            thread.join(seconds)
        return bool(threads)

    def _add(self, job: _Job) -> None:
        self._slots = folders.cache_folder() / "workers"
        with suppress(OSError):
            _quiet_sign().unlink()
        self._shift.waiting[job] = None
        self._hire(self._shift)
        self._changed.notify_all()

    def _hire(self, shift: _Shift, at_least: int = 0) -> None:
        wanted = max(at_least, -(-(len(shift.waiting) + shift.running) // _JOBS_FOR_EACH))
        while len(shift.threads) < min(wanted, self._most) and not shift.is_over.is_set():
            arguments = shift, not shift.threads
            thread = threading.Thread(target=self._employ, args=arguments, name="clarray-compile", daemon=True)
            try:
                thread.start()
                shift.threads.append(thread)
            except RuntimeError:  # Python starts none while it shuts down
                self._most = len(shift.threads)
        while shift.waiting and not shift.threads:
            shift.waiting.popitem()[0].end(Outcome())

    def _employ(self, shift: _Shift, is_first: bool) -> None:
        """One worker, from its start to its end."""
        if sys.platform != "win32":  # a program may have chosen to die of a broken pipe
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        is_hopeless = False
        try:
            with ExitStack() as stack, suppress(child.Died, OSError, cl.Error):
                if is_first or self._take_slot(stack):
                    is_hopeless = True
                    command, address = child.bare_command_for(building.work), building.address_of(self._handle)
                    answers = child.answers(command, address, SECONDS, MEMORY, stop=shift.is_over)
                    next(stack.enter_context(closing(answers)))
                    is_hopeless = False
                    while job := self._next_job(shift, FIRST_IDLE_SECONDS if is_first else OTHERS_IDLE_SECONDS):
                        self._do(shift, job, answers)
        finally:
            with self._changed:
                shift.threads.remove(threading.current_thread())
                if is_hopeless and not shift.is_over.is_set():  # a card may be full, or admit one process only
                    self._most = min(self._most, len(shift.threads))
                if not shift.threads:
                    self._hire(shift)

    def _take_slot(self, stack: ExitStack) -> bool:
        """Beyond its first worker, a process shares them with all others on the machine, as under Dask."""
        for number in range(1, self._most):
            if stack.enter_context(locks.in_turn(self._slots / f"{platform.node()}-{number}.lock", 0)):
                return True
        return False

    def _next_job(self, shift: _Shift, seconds: float) -> _Job | None:
        with self._changed:
            self._changed.wait_for(lambda: shift.waiting or shift.is_over.is_set(), seconds)
            if shift.is_over.is_set() or not shift.waiting:
                return None
            shift.running += 1
            return shift.waiting.popitem(last=False)[0]

    def _do(self, shift: _Shift, job: _Job, answers: Generator[child.Message, child.Message | None, None]) -> None:
        outcome: Outcome | None = Outcome()
        try:
            answer = answers.send(job.request)
            outcome = Outcome(base64.b64decode(answer.get("binary", "")), answer.get("error", ""))
        except child.Died as death:
            # One death need not be this program's doing, since the system may have ended an idle worker.
            is_to_blame = job.has_seen_a_death or isinstance(death, child.Hung)
            outcome = Outcome(error=f"The driver's compiler stopped ({death}).") if is_to_blame else None
            job.has_seen_a_death = True
            raise
        finally:
            with self._changed:
                shift.running -= 1
                if outcome is not None:
                    job.end(outcome)
                elif not job.outcome.done():
                    shift.waiting[job] = None
                    shift.waiting.move_to_end(job, last=False)
                    self._changed.notify_all()


def _quiet_sign() -> Path:
    """A file that is there while nothing has been compiled since a device was last opened."""
    return folders.cache_folder() / "workers" / "quiet"


def _most_workers(handle: cl.Device) -> int:
    traits = read_traits(handle)
    # A child is watched already. Oclgrind builds at once, and each process that opens it would empty its log.
    if child.is_serving or not child.can_start() or "oclgrind" in traits.platform.lower():
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = usable_host_memory() if traits.shares_host_memory else min(usable_host_memory(), traits.memory)
    return max(1, min(_MOST_WORKERS, cores, memory // _BYTES_FOR_EACH))


pool_for = cache(CompilePool)

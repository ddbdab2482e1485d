"""From source to a kernel that can be launched."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import pyopencl as cl

from clarray.backends import profiling
from clarray.backends.opencl.compiler import binaries, building, workers
from clarray.backends.opencl.driver import faults
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.support import child, interrupts, progress
from clarray.backends.support.errors import DeviceError

_MOST_KEPT = 2048

_notice = progress.Notice("clarray is compiling kernels. They are kept on disk, so later runs start sooner.")


class Program(NamedTuple):
    kernel: cl.Kernel
    group_size: int


class KernelRefused(DeviceError):
    """The driver cannot build or launch this kernel. It may take the one that a device with `plainer` traits gets."""

    def __init__(self, message: str, plainer: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.plainer = plainer

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceError, self.args


class Compiling(BaseException):
    """A step needs a program that is not ready. It has launched nothing, and can start again after `wait`."""

    def __init__(self, wait: Callable[[], None]) -> None:
        self.wait = wait


def outside_flags() -> list[str]:
    """What pyopencl adds to every build."""
    return os.environ.get(building.OUTSIDE_FLAGS, "").split()


def whole_source(traits: Traits, source: str, group_size: int) -> str:
    inlining = "" if traits.forces_inlining else "#define INLINE static inline\n"
    return f"#define GROUP_SIZE {group_size}\n{inlining}{source}"


class Compiler:
    """Builds each program once: it looks in memory, then on disk, then has a worker process compile it."""

    def __init__(self, context: cl.Context, traits: Traits, handle: cl.Device | None = None) -> None:
        self._context = context
        self._traits = traits
        self._handle = handle or context.devices[0]
        self.flags = ["-cl-fp32-correctly-rounded-divide-sqrt"] if traits.rounds_division else []
        self.flags += [] if traits.keeps_subnormals else ["-DFLUSHES_SUBNORMALS"]
        # Lists the whole sources that the running plan needs. It is called only once one of them must be compiled.
        self.upcoming: Callable[[], Iterable[str]] = tuple
        # Whether to raise `Compiling` rather than wait. It is set at the start of a step, until its first launch.
        self.defers = False
        self.is_on_trial = False  # and so never defers, since other threads wait for the trial with the runtime's lock
        self._built = lru_cache(maxsize=_MOST_KEPT)(self._program_or_refusal)
        self._keys: deque[str] = deque(maxlen=_MOST_KEPT)  # of what was built, which a read-only cache folder lacks

    def build(self, name: str, source: str, group_size: int) -> Program:
        """The kernel `name` of `source`, in which GROUP_SIZE is defined as given."""
        built = self._built(name, source, group_size)
        if isinstance(built, KernelRefused):
            raise KernelRefused(str(built), built.plainer)
        return built

    def dismiss_workers(self) -> bool:
        """Free the memory that they hold. Returns whether there were any."""
        return workers.pool_for(self._handle).dismiss()

    def _program_or_refusal(self, name: str, source: str, group_size: int) -> Program | KernelRefused:
        """A refusal that has a remedy is kept like a program, since the step will come again."""
        traits = self._traits
        try:
            kernel = self._kernel_of(name, whole_source(traits, source, group_size))
        except DeviceError as error:
            if not _is_for_nvidia(source):
                raise
            return KernelRefused(str(error), {"compute_capability": None})
        # A kernel that needs many registers runs only in small groups. NVIDIA's driver fits it to the group instead.
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._handle)
        if limit < group_size and not traits.compute_capability:
            message = f"{traits.name} runs the kernel {name} in work-groups of up to {limit}, and it needs {group_size}"
            return KernelRefused(message, {"max_group": limit})
        return Program(kernel, group_size)

    def _key(self, source: str) -> str:
        traits = self._traits
        return binaries.key_of(traits.name, traits.platform, traits.driver, *self.flags, *outside_flags(), source)

    def _kernel_of(self, name: str, source: str) -> cl.Kernel:
        key = self._key(source)
        self._keys.append(key)
        if kernel := self._loaded(name, binaries.load(key)):
            workers.pool_for(self._handle).drop(key)  # another process was sooner
            return kernel
        outcome = self._from_worker(name, key, source)
        profiling.count("compiles")
        _notice.begin_wait()
        with profiling.compiling(name) if outcome == workers.Outcome() else nullcontext():
            kernel, binary = self._compiled(name, source, key, outcome)
        _notice.update()
        if binary:
            binaries.save(key, binary)
        return kernel

    def _loaded(self, name: str, binary: bytes | None) -> cl.Kernel | None:
        if binary:
            with suppress(cl.Error):
                return _kernel(building.from_binary(self._context, self._handle, self.flags, binary), name)
        return None

    def _compiled(self, name: str, source: str, key: str, outcome: workers.Outcome) -> tuple[cl.Kernel, bytes]:
        binary, complaint = outcome
        if kernel := self._loaded(name, binary):
            return kernel, binary
        if not complaint:  # there is no worker, or the driver does not load its own binaries
            try:
                program, binary = building.from_source(self._context, self._handle, self.flags, source)
            except cl.Error as error:
                if faults.is_out_of_memory(error):
                    raise
                complaint = str(error)
            else:
                return _kernel(program, name), binary
        path = binaries.save_failed_source(key, source)
        saved = f"Its source is saved as {path}." if path else "Its source could not be saved."
        raise DeviceError(f"{self._traits.name} could not compile the kernel {name}. {saved}\n{complaint}")

    def _from_worker(self, name: str, key: str, source: str) -> workers.Outcome:
        """While one worker compiles this program, the others start on those that will be needed next."""
        pool = workers.pool_for(self._handle)
        while pool.is_usable:
            job = pool.claim(key, self._request(source))
            if not job.done():
                others = self._start_upcoming(pool)
                if self.defers and not self.is_on_trial:
                    raise Compiling(partial(_wait, name, pool, [job, *others], has_lock=False))
                _wait(name, pool, [job], has_lock=True)
            if (outcome := job.result()) is not None:
                pool.drop(key)
                return outcome
        return workers.Outcome()

    def _start_upcoming(self, pool: workers.CompilePool) -> list[Future[Any]]:
        upcoming, self.upcoming = self.upcoming, tuple
        sources = {self._key(source): source for source in upcoming()}
        missing = [key for key in sources if not (key in self._keys or pool.has(key) or binaries.has(key))]
        return [pool.start(key, self._request(sources[key])) for key in missing]

    def _request(self, source: str) -> child.Message:
        return {"source": source, "flags": list(self.flags), "outside_flags": " ".join(outside_flags())}


def _wait(name: str, pool: workers.CompilePool, jobs: list[Future[Any]], has_lock: bool) -> None:
    _notice.begin_wait()
    try:
        with profiling.compiling(name):
            for job in jobs:
                interrupts.wait_for(job, _notice.update, has_lock)
    except BaseException:
        pool.dismiss(seconds=1)  # after Ctrl-C, the next program must not wait behind one that hangs
        raise


def _is_for_nvidia(source: str) -> bool:
    return re.search(r"\basm\b", source) is not None


def _kernel(program: cl.Program, name: str) -> cl.Kernel:
    """pyopencl keeps argument-setting code, which we never call, in a database that may be unusable."""
    for _ in range(2):
        try:
            return cl.Kernel(program, name)
        except cl.Error:
            raise
        except Exception as error:
            failure = error
            cl._PYOPENCL_NO_CACHE = True  # private; the public variable counts only before pyopencl is imported
    raise DeviceError(f"pyopencl cannot use its cache ({failure}): set the variable PYOPENCL_NO_CACHE=1") from failure

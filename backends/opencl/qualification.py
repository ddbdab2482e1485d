"""Trying a driver before it is trusted: once, in a child process, with ever plainer kernels until they are right."""

import contextvars
import dataclasses
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import pyopencl as cl

from clarray.backends import child, folders, options
from clarray.backends.errors import DeviceError
from clarray.backends.opencl import binaries, faults, probes, programs
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.traits import Traits, all_devices, read_traits

SECONDS = 45.0  # for each probe, which takes one or two
MEMORY = 2 << 30
_MOST_HANGS = 2
_REFUSAL_SECONDS = 24 * 3600  # the cause may have been a full disk or a busy machine
_OPENING = probes.Probe("opening it", lambda: iter(()))

Changes = dict[str, Any]  # of a device's traits


class Verdict(NamedTuple):
    changes: Changes | None  # with which the device is right, or None if it is refused
    problems: list[str]  # that each earlier attempt met
    date: float

    def __str__(self) -> str:
        problems = "; then ".join(dict.fromkeys(self.problems))
        if self.changes is None:
            return f"it failed its trial, even with the plainest kernels ({problems})"
        return f"passed with {_in_words(self.changes)}, after {problems}" if self.changes else "passed"


class _Failure(NamedTuple):
    probe: probes.Probe
    how: str
    has_hung: bool = False


def _in_words(changes: Changes) -> str:
    words = {
        "vector_bytes": "vectors of {} bytes",
        "compute_capability": "portable kernels only",
        "forces_inlining": "no forced inlining",
        "has_double": "no float64",
    }
    return ", ".join(words[name].format(value) for name, value in changes.items())


def _ladder(traits: Traits) -> Iterator[Changes]:
    """From full speed down. Each rung keeps the changes of those above it."""
    steps: list[Changes] = [{}]
    steps += [{"vector_bytes": size} for size in (32, 16) if traits.is_cpu and size < traits.vector_bytes]
    steps += [{"compute_capability": None}] if traits.compute_capability else []
    changes: Changes = {}
    for step in (*steps, {"forces_inlining": False}):
        yield (changes := changes | step)


def _key(traits: Traits) -> str:
    stable = traits.name, traits.platform, traits.driver, str((traits.kind, traits.vector_bytes, traits.has_double))
    return binaries.key_of("verdict", str(probes.EDITION), *stable, *programs.outside_flags())


def verdict_on(handle: cl.Device, traits: Traits, again: bool = False) -> Verdict:
    """The verdict that is kept for this device and driver, or else a new one."""
    if not again and (stored := binaries.load(_key(traits))):
        verdict = Verdict(*json.loads(stored))
        if verdict.changes is not None or 0 <= time.time() - verdict.date < _REFUSAL_SECONDS:
            return verdict
    verdict = _judge(handle, traits)
    binaries.save(_key(traits), json.dumps(verdict).encode())
    return verdict


def _judge(handle: cl.Device, traits: Traits) -> Verdict:
    problems, hangs = list[str](), 0
    single_only: Changes | None = None  # the best rung on which only float64 failed
    for changes in _ladder(traits):
        if (failure := _attempt(handle, traits, changes)) is None:
            return Verdict(changes, problems, time.time())
        problems.append(f"{failure.probe.name} {failure.how}")
        if failure.probe.needs_double and single_only is None:
            single_only = changes | {"has_double": False}
        if (hangs := hangs + failure.has_hung) == _MOST_HANGS:
            break
    return Verdict(single_only, problems, time.time())


def _probes_for(traits: Traits) -> list[probes.Probe]:
    return [probe for probe in probes.PROBES if traits.has_double or not probe.needs_double]


def _attempt(handle: cl.Device, traits: Traits, changes: Changes) -> _Failure | None:
    """The first probe that fails. A driver's refusal of memory says nothing about it, and is raised."""
    if not getattr(sys, "frozen", False) and handle in (devices := all_devices()):
        job = {"device": devices.index(handle), "changes": changes, "cache_dir": str(folders.cache_folder())}
        answers = child.answers(child.command_for(_work), job, SECONDS, MEMORY)
        with closing(answers):
            try:
                next(answers)  # the device is open
            except (child.Raised, OSError):
                pass
            except child.Died as death:
                return _stopped(_OPENING, death)
            else:
                return _first_failure(traits, answers)
    # A card may admit one process only, and a child can find neither a sub-device nor a frozen program's modules.
    return contextvars.Context().run(_first_failure, traits, _outcomes(_opened(handle, changes)))


def _first_failure(traits: Traits, outcomes: Iterator[child.Message]) -> _Failure | None:
    for probe in _probes_for(traits):
        try:
            outcome = next(outcomes)
        except child.Died as death:
            return _stopped(probe, death)
        if outcome.get("lacks_memory"):
            raise DeviceError(outcome["problem"])
        if outcome["problem"]:
            return _Failure(probe, outcome["problem"])
    return None


def _stopped(probe: probes.Probe, death: child.Died) -> _Failure:
    return _Failure(probe, f"stopped the driver ({death})", isinstance(death, child.Hung))


def _opened(handle: cl.Device, changes: Changes) -> OpenCLBackend:
    return OpenCLBackend(handle, dataclasses.replace(read_traits(handle), **changes))


def _outcomes(backend: OpenCLBackend) -> Iterator[child.Message]:
    for probe in _probes_for(backend.device.traits):
        try:
            yield {"problem": "" if probes.is_right(backend, probe) else "gave wrong results"}
        except (cl.Error, DeviceError, MemoryError) as error:
            lacks_memory = faults.is_out_of_memory(error) if isinstance(error, cl.Error) else type(error) is MemoryError
            yield {"problem": f"failed ({faults.gist(error)})", "lacks_memory": lacks_memory}


def _work(job: child.Message) -> Iterable[child.Message]:
    for name in [name for name in os.environ if name.startswith("CLARRAY_")]:
        del os.environ[name]  # the user's budgets are not the driver's fault
    options.Change({"cache_dir": options.parse("cache_dir", job["cache_dir"])})
    backend = _opened(all_devices()[job["device"]], job["changes"])
    yield {"is_open": True}
    yield from _outcomes(backend)

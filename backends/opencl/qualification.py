"""Trying a driver before it is trusted: once, in a child process, with ever plainer kernels until they are right."""

import contextvars
import dataclasses
import json
import math
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, NamedTuple

import pyopencl as cl

from clarray.backends.opencl import probes
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.compiler import binaries, programs
from clarray.backends.opencl.driver import faults
from clarray.backends.opencl.driver.traits import Traits, all_devices, read_traits
from clarray.backends.support import child, folders, locks, options
from clarray.backends.support.errors import DeviceError

SECONDS = 45.0  # for each probe, on a busy machine
BUSY_SECONDS = 20.0  # of a processor for each probe, which takes about one
MEMORY = 2 << 30
_MOST_HANGS = 2
_DAY = 24 * 3600
_LONGEST_WAIT = 2 * SECONDS  # for another process's trial
_OPENING = probes.Probe("opening it", lambda: iter(()))

Changes = dict[str, Any]  # of a device's traits


class Verdict(NamedTuple):
    changes: Changes | None  # with which the device is right, or None if it is refused
    problems: list[str]  # that each earlier attempt met
    expires: float

    def __str__(self) -> str:
        problems = "; then ".join(dict.fromkeys(self.problems))
        if self.changes is None:
            return f"it failed its trial, even with the plainest kernels ({problems})"
        return f"passed with {_in_words(self.changes)}, after {problems}" if self.changes else "passed"


class _Failure(NamedTuple):
    probe: probes.Probe
    how: str
    kind: type[child.Died] | None = None  # of the child's death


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
    abilities = traits.kind, traits.vector_bytes, traits.product_bytes, traits.has_double
    stable = traits.name, traits.platform, traits.driver, str(abilities)
    return binaries.key_of("verdict", str(probes.EDITION), *stable, *programs.outside_flags())


def verdict_on(handle: cl.Device, traits: Traits, again: bool = False) -> Verdict:
    """The verdict that is kept for this device and driver, or else a new one."""
    key = _key(traits)
    if not again and (verdict := _kept(key)):
        return verdict
    # Workers that start together would each run a trial, and make each other's too slow to pass.
    with locks.in_turn(folders.cache_folder() / f"trial-{key[:16]}.lock", _LONGEST_WAIT):
        if again or not (verdict := _kept(key)):
            verdict = _judge(handle, traits)
            binaries.save(key, json.dumps(verdict).encode())
    return verdict


def _kept(key: str) -> Verdict | None:
    verdict = Verdict(*json.loads(stored)) if (stored := binaries.load(key)) else None
    return verdict if verdict and time.time() < verdict.expires else None


def _judge(handle: cl.Device, traits: Traits) -> Verdict:
    failures: list[_Failure] = []
    working: Changes | None = None
    for changes in _ladder(traits):
        if (failure := _attempt(handle, traits, changes)) is None:
            working = changes
            break
        failures.append(failure)
        if failure.probe.needs_double and working is None:  # unless a later rung passes whole
            working = changes | {"has_double": False}
        if sum(each.kind in (child.Hung, child.Looped) for each in failures) == _MOST_HANGS:
            break
    # A busy machine or a full disk must not cost the device, or its speed, for good.
    is_final = working is not None and not any(each.kind in (child.Hung, child.Killed) for each in failures)
    problems = [f"{each.probe.name} {each.how}" for each in failures]
    return Verdict(working, problems, math.inf if is_final else time.time() + _DAY)


def _probes_for(traits: Traits) -> list[probes.Probe]:
    return [probe for probe in probes.PROBES if traits.has_double or not probe.needs_double]


def _attempt(handle: cl.Device, traits: Traits, changes: Changes) -> _Failure | None:
    """The first probe that fails. A driver's refusal of memory says nothing about it, and is raised."""
    if child.can_start() and handle in (devices := all_devices()):
        job = {"device": devices.index(handle), "key": _key(traits), "cache_dir": str(folders.cache_folder())}
        answers = child.answers(child.command_for(_work), job | {"changes": changes}, SECONDS, MEMORY, BUSY_SECONDS)
        has_started = False
        with closing(answers):
            try:
                has_started = next(answers)["has_started"]
                if next(answers)["is_open"]:
                    return _first_failure(traits, answers)
            except child.Died as death:
                if has_started or isinstance(death, child.Killed):
                    return _stopped(_OPENING, death)
            except OSError:
                pass
    # A card may admit one process only, a child cannot find a sub-device, and not every program can start one.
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
    return _Failure(probe, f"stopped the driver ({death})", type(death))


def _opened(handle: cl.Device, changes: Changes) -> OpenCLBackend:
    """With no identity, or the device's arrays would have their placement on this backend, whatever the verdict."""
    backend = OpenCLBackend(handle, dataclasses.replace(read_traits(handle), identity=0, **changes))
    backend.device.compiler.is_on_trial = True
    return backend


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
    yield {"has_started": True}
    backend = None
    with suppress(cl.Error, IndexError):
        handle = all_devices()[job["device"]]
        if _key(read_traits(handle)) == job["key"]:  # the environment may have changed since the parent's list
            backend = _opened(handle, job["changes"])
    yield {"is_open": backend is not None}
    if backend:
        yield from _outcomes(backend)

"""Searching a family's candidates. None of them runs in this process."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from math import prod
from typing import Any

from clarray.backends import folders, options
from clarray.backends.opencl import binaries, discovery, trial, tuning
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.journal import STARTED, WITHDRAWN, Journal, Outcome
from clarray.backends.opencl.launch import gemm_choice
from clarray.backends.opencl.launch.gemm_family import Parameters
from clarray.ops.dtypes import DType, Shape

_WORKER = [sys.executable, "-P", "-m", trial.__name__]
_SMALLEST_GAIN = 1.03  # less than this may be noise


def _timed_shapes(device: Device, size: str) -> list[Shape]:
    """Matrices, rows, columns and summed extent of products that stand for a size."""
    if size == "large":
        n = 4096 if device.backend.is_large_gpu else 2048
        return [(1, n, n, n), (1, n, n, 256)]
    if size == "medium":
        return [(1, 1024, 1024, 1024), (1, 1536, 1536, 512)]
    n = 768 if device.backend.is_large_gpu else 256
    return [(1, n, n, n), (1, n // 2, n // 2, 1024)]


class Search:
    """For the best parameters of products of one type and size."""

    def __init__(self, device: Device, dtype: DType, size: str) -> None:
        self._device, self.dtype, self.size = device, dtype, size
        self._family = gemm_choice.family_for(device, dtype)
        self._shapes = _timed_shapes(device, size)
        self.operations = (8 if dtype.kind == "c" else 2) * sum(map(prod, self._shapes))
        self.default, *others = self._family.candidates(device.traits, dtype, size)
        self._stored = self._family.tuned(device.traits, dtype, size)
        self.candidates = list(dict.fromkeys([self.default, self._stored, *others]))
        path = tuning.path_for(device.traits)
        self.journal = Journal(path.with_name(f"{path.stem}-matmul-{dtype}-{size}.journal"))

    def _key(self, candidate: Parameters) -> str:
        return binaries.key_of(json.dumps([self._family.entry(candidate), self._shapes]))[:16]

    def outcomes(self) -> dict[Parameters, Outcome]:
        return {each: outcome for each in self.candidates if (outcome := self.journal.outcome(self._key(each)))}

    def remaining(self) -> list[Parameters]:
        tried = self.outcomes()
        return [each for each in self.candidates if each not in tried]

    def best(self) -> Parameters:
        """The parameters to use. Those of an earlier run stay until they have been tried again."""
        outcomes = self.outcomes()
        if self._stored not in outcomes:
            return self._stored
        working = {each: outcome for each, outcome in outcomes.items() if outcome.status == "ok"}
        if self.default not in working:
            return min(working, key=lambda each: working[each].seconds, default=self.default)
        gains = {each: outcome.default_seconds / outcome.seconds for each, outcome in working.items()}
        gains[self.default] = _SMALLEST_GAIN
        return max(gains, key=lambda each: gains[each])

    def store_best(self) -> None:
        name = self._family.entry_name(self.dtype, self.size)
        tuning.store(self._device.traits, name, self._family.entry(self.best()))

    def attempt(self, candidate: Parameters, time_limit: float, time_left: float) -> None:
        """A trial that the budget or Ctrl-C cuts short is not held against the candidate."""
        key, outcome = self._key(candidate), Outcome(WITHDRAWN)
        job = self._job(candidate, time_limit)
        self.journal.record(key, Outcome(STARTED))
        try:
            outcome = _run_worker(job, min(time_limit, time_left))
        except subprocess.TimeoutExpired:
            if time_limit <= time_left:
                outcome = Outcome("hang", f"no answer in {time_limit:g} s")
        finally:
            self.journal.record(key, outcome)

    def _job(self, candidate: Parameters, time_limit: float) -> dict[str, Any]:
        default = self.outcomes().get(self.default)
        memory_limit = options.current().memory_limit_of(self._device.traits.identity)
        return {
            "device": [each.handle for each in discovery.candidates()].index(self._device.handle),
            "traits": dataclasses.asdict(self._device.traits),
            "options": {"cache_dir": str(folders.cache_folder()), "memory_limit": memory_limit},
            "family": self._family.name,
            "dtype": str(self.dtype),
            "size": self.size,
            "shapes": self._shapes,
            "parameters": candidate._asdict(),
            "beside_default": default is not None and default.status == "ok",
            "time_limit": time_limit,
        }


def searches_for(device: Device, dtypes: Sequence[DType]) -> list[Search]:
    return [
        Search(device, dtype, size) for dtype in dtypes for size in gemm_choice.family_for(device, dtype).tuned_sizes
    ]


def run(searches: Sequence[Search], budget: float, time_limit: float) -> Iterator[Search]:
    """Try candidates until none or no time is left, and yield after each. The searches take turns."""
    end = time.monotonic() + budget
    for turn in zip_longest(*(search.remaining() for search in searches)):
        for search, candidate in zip(searches, turn, strict=True):
            if candidate is None:
                continue
            search.attempt(candidate, time_limit, end - time.monotonic())
            if candidate in search.remaining():
                return
            search.store_best()
            yield search
    for search in searches:
        search.store_best()  # a killed run may have recorded its last trial, and not stored it
        search.journal.delete()


def _run_worker(job: dict[str, Any], seconds: float) -> Outcome:
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # Not a pipe, which a compiler that the driver started could hold open after the worker's death.
    with tempfile.TemporaryFile() as output:
        command = [*_WORKER, json.dumps(job)]
        worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment)
        try:
            worker.wait(seconds)
        finally:
            worker.kill()
            with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the driver may never end
                worker.communicate(timeout=5)
        output.seek(0)
        lines = output.read().decode(errors="replace").strip().splitlines()
    for line in lines:
        if line.startswith(trial.ANSWER):
            with suppress(ValueError):
                return Outcome(**json.loads(line.removeprefix(trial.ANSWER)))
    return Outcome("crash", ": ".join([f"exit status {worker.returncode}", *lines[-1:]])[:200])

"""Searching a family's candidates. None of them runs in this process."""

import dataclasses
import json
import time
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from math import prod
from typing import Any

import psutil

from clarray.backends.opencl.compiler import binaries, tuning_file
from clarray.backends.opencl.driver.traits import all_devices
from clarray.backends.opencl.kernels.gemm import gemm_choice
from clarray.backends.opencl.kernels.gemm.gemm_family import Factor, Parameters, Problem, Variant
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tuning import trial
from clarray.backends.opencl.tuning.journal import STARTED, WITHDRAWN, Journal, Outcome
from clarray.backends.support import child, folders, options
from clarray.ops.ir.dtypes import DType, Shape

_WORKER = child.command_for(trial.work)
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
        device.memory.follow_options()
        self._family = gemm_choice.family_for(device, dtype)
        self._shapes = _timed_shapes(device, size)
        self.operations = (8 if dtype.kind == "c" else 2) * sum(map(prod, self._shapes))
        self.default, *others = self._family.candidates(device.traits, dtype, size)
        self._stored = self._family.tuned(device.traits, dtype, size)
        kept = dict.fromkeys([self.default, self._stored])
        self.candidates = list(kept | dict.fromkeys(self._distinct([*kept, *others])))
        path = tuning_file.path_for(device.traits)
        self.journal = Journal(path.with_name(f"{path.stem}-matmul-{dtype}-{size}.journal"))

    def _distinct(self, candidates: list[Parameters]) -> list[Parameters]:
        """Without those that would launch just what an earlier one does, and so could win only by chance."""
        traits, scratch = self._device.traits, self._device.memory.limits.scratch
        problems = [
            Problem(self.dtype, count, m, n, k, Factor(k, 1, True), Factor(1, n, True), 1, scratch)
            for count, m, n, k in self._shapes
        ]
        first: dict[tuple[Variant, ...], Parameters] = {}
        for each in candidates:
            first.setdefault(tuple(self._family.variant(traits, problem, each) for problem in problems), each)
        return list(first.values())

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
        tuning_file.store(self._device.traits, name, self._family.entry(self.best()))

    def attempt(self, candidate: Parameters, time_limit: float, time_left: float) -> None:
        """A trial that the budget or Ctrl-C cuts short is not held against the candidate."""
        key, outcome = self._key(candidate), Outcome(WITHDRAWN)
        job = self._job(candidate)
        self.journal.record(key, Outcome(STARTED))
        try:
            outcome = _run_worker(job, min(time_limit, time_left))
        except child.Hung as hang:
            if time_limit <= time_left:
                outcome = Outcome("hang", str(hang))
        finally:
            self.journal.record(key, outcome)

    def _job(self, candidate: Parameters) -> dict[str, Any]:
        default = self.outcomes().get(self.default)
        memory_limit = options.current().memory_limit_of(self._device.traits.identity)
        return {
            "device": all_devices().index(self._device.handle),
            "traits": dataclasses.asdict(self._device.traits),
            "options": {"cache_dir": str(folders.cache_folder()), "memory_limit": memory_limit},
            "family": self._family.name,
            "dtype": str(self.dtype),
            "size": self.size,
            "shapes": self._shapes,
            "parameters": candidate._asdict(),
            "beside_default": default is not None and default.status == "ok",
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
    try:
        (answer,) = child.answers(_WORKER, job, seconds, psutil.virtual_memory().available * 3 // 4)
    except child.Hung:
        raise
    except child.Died as death:
        return Outcome("crash", str(death))
    return Outcome(**answer)

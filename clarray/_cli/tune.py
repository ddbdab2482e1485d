"""Find the fastest kernel parameters for this device, and keep them.

Tuning is never needed. Each candidate is checked and timed in a process of its own, so a bad one costs only itself.
A run that is stopped, or runs out of time, goes on from there when it is started again.
"""

import argparse
from typing import TYPE_CHECKING

import numpy as np

from clarray.backends.runtime import selection
from clarray.backends.support import options as settings

if TYPE_CHECKING:
    from clarray.backends.opencl.tuning.tuner import Search

_ROUTINES = ("matmul", "gemm")  # two names for one
_DTYPES = ("float32", "float64", "complex64", "complex128")
_LONGEST = 7 * 24 * 3600


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) <= _LONGEST:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected seconds, above 0 and up to {_LONGEST}, not {text!r}")


def _name(text: str) -> str:
    if text.lower() not in (*_ROUTINES, *_DTYPES):
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join((*_ROUTINES, *_DTYPES))}")
    return text.lower()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        type=_name,
        metavar="NAME",
        help=f"what to tune, in any case: the routine matmul (or gemm), and types of {', '.join(_DTYPES)}. "
        "The default is matmul float32 float64",
    )
    parser.add_argument("--budget", type=_seconds, default=120, metavar="SECONDS", help="for the run (default 120)")
    parser.add_argument(
        "--time-limit", type=_seconds, default=40, metavar="SECONDS", help="for a candidate (default 40)"
    )
    parser.add_argument("--reset", action="store_true", help="forget all of this device's tuning, and stop")


def _row(search: "Search") -> str:
    outcomes, best = search.outcomes(), search.best()
    before = after = gain = "-"
    if (outcome := outcomes.get(best)) and outcome.status == "ok":
        after = f"{search.operations / outcome.seconds / 1e9:.1f}"
        if (default := outcomes.get(search.default)) and default.status == "ok":
            before = f"{search.operations / outcome.default_seconds / 1e9:.1f}"
            gain = f"{outcome.default_seconds / outcome.seconds:.2f}x"
    chosen = "default" if best == search.default else " ".join(f"{k}={v}" for k, v in best._asdict().items())
    tried = f"{len(outcomes)}/{len(search.candidates)}"
    return _columns("matmul", str(search.dtype), search.size, tried, before, after, gain, chosen)


def _columns(*cells: str) -> str:
    return "{:9}{:12}{:8}{:>6}{:>10}{:>10}{:>7}  {}".format(*cells)


def _report(searches: "list[Search]") -> None:
    print(_columns("routine", "dtype", "size", "tried", "before", "after", "gain", "parameters"))
    print(*map(_row, searches), sep="\n")
    print("Rates are in GFLOP/s; before is with the default parameters.")
    for search in searches:
        for candidate, outcome in search.outcomes().items():
            if outcome.status != "ok":
                print(f"Left out {search.dtype} {search.size} {tuple(candidate)}: {outcome.status}, {outcome.detail}")
    if left := sum(len(search.remaining()) for search in searches):
        print(f"Candidates left: {left}. Run the command again to go on, or give it a larger --budget.")


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from clarray.backends.opencl.backend import OpenCLBackend
    from clarray.backends.opencl.compiler import tuning_file
    from clarray.backends.opencl.tuning import tuner

    backend = selection.current_backend()
    if not isinstance(backend, OpenCLBackend):
        raise ValueError("the NumPy interpreter has nothing to tune: `clarray info` lists the devices")
    traits = backend.device.traits
    if options.reset:
        if options.names:
            raise ValueError("--reset forgets all of a device's tuning, and takes no names")
        tuning_file.forget(traits)
        print(f"{backend.name} uses the default parameters.")
        return 0
    names = [name for name in _DTYPES if name in options.names] or _DTYPES[: 1 + backend.has_double]
    if not backend.has_double and {"float64", "complex128"}.intersection(names):
        raise ValueError(f"{backend.name} has no double precision")
    searches = tuner.searches_for(backend.device, [np.dtype(name) for name in names])
    total, done = sum(len(each.candidates) for each in searches), sum(len(each.outcomes()) for each in searches)
    resuming = f", going on after {done} of {total} candidates" if done else ""
    print(f"Tuning {backend.name} for up to {options.budget:g} s{resuming}", flush=True)
    shows_bar = settings.current().progress
    try:
        hidden = None if shows_bar is None else not shows_bar
        with tqdm(total=total, initial=done, unit="candidate", leave=False, disable=hidden) as bar:
            for search in tuner.run(searches, options.budget, options.time_limit):
                bar.set_description(f"matmul {search.dtype}", refresh=False)
                bar.update()
    except KeyboardInterrupt:
        _report(searches)
        raise
    _report(searches)
    if (path := tuning_file.path_for(traits)).exists():
        print(f"Stored in {path}")
    statuses = {outcome.status for search in searches for outcome in search.outcomes().values()}
    return int(bool(statuses) and "ok" not in statuses)

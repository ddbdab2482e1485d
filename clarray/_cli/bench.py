"""Time clarray beside the peers that are installed: NumPy, CuPy and CLBlast.

Each time is the median of several runs after a warm-up, on random data that is already on the
device, and ends when the device has finished. A ratio above 1 means that clarray is faster.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import clarray
from clarray._cli import bench_cases, peers
from clarray._cli.bench_cases import Case
from clarray._cli.peers import Peer
from clarray.backends.runtime import selection

_SECONDS_PER_MEASUREMENT = 1.0
_PRECISIONS = ("float32", "float64")


def _positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*bench_cases.CASES, "shapes"],
        type=str.lower,
        metavar="NAME",
        help=f"the benchmarks to run, of %(choices)s. The default is {', '.join(bench_cases.DEFAULT)}; "
        f"shapes stands for {', '.join(bench_cases.SHAPES)}, and adds their geometric mean",
    )
    parser.add_argument("--dtypes", nargs="+", choices=_PRECISIONS, type=str.lower, help="the precisions to run")
    parser.add_argument("--peers", nargs="+", choices=list(peers.PEERS), type=str.lower, help="the peers to time")
    parser.add_argument("--size", type=_positive, help="the matrices' order; other arrays have its square of elements")
    parser.add_argument("--repeats", type=_positive, default=5, help="the fewest timed runs (default 5)")
    parser.add_argument("--json", nargs="?", const="-", metavar="FILE", help="give JSON, in FILE or as the output")


def _measure(work: Callable[[], Any], repeats: int) -> tuple[Any, float]:
    """The last result, and the median time. Short work is repeated more often."""
    result, times = work(), list[float]()
    while len(times) < repeats or (sum(times) < _SECONDS_PER_MEASUREMENT and len(times) < 10 * repeats):
        result = None
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def _run_case(case: Case, libraries: list[Peer], repeats: int) -> dict[str, Any]:
    results: dict[str, dict[str, float]] = {}
    for library in libraries:
        if (work := library.prepare(case)) is None:
            continue
        result, seconds = _measure(work, repeats)
        result = tuple(map(library.to_host, result)) if isinstance(result, tuple) else library.to_host(result)
        results[library.name] = {
            "seconds": seconds,
            "rate": case.amount / seconds / 1e9,
            "error": float(case.error(result)),
            "ratio": seconds / results.get("clarray", {"seconds": seconds})["seconds"],
        }
        del work, result
        time.sleep(0.2)  # BLAS threads spin for a while, and would slow the next library
    is_right = results["clarray"]["error"] <= case.tolerance
    return {
        "name": case.name,
        "dtype": str(case.dtype),
        "size": case.size,
        "unit": case.unit,
        "right": is_right,
        "results": results,
    }


def _line(row: dict[str, Any]) -> str:
    ours = row["results"]["clarray"]
    text = f"{row['name']:16}{row['dtype']:11}{row['size']:>10} "
    text += f"{ours['seconds'] * 1e3:10.3f} ms {ours['rate']:9.1f} {row['unit']:8}"
    text += f"error {ours['error']:.1e}{'' if row['right'] else ' WRONG'}"
    others = [(name, each) for name, each in row["results"].items() if name != "clarray"]
    return text + "".join(f" | {each['ratio']:.2f}x {name} (error {each['error']:.1e})" for name, each in others)


@contextmanager
def _kernels_for(name: str) -> Iterator[None]:
    from clarray.backends.opencl.backend import OpenCLBackend

    backend = selection.current_backend()
    if name != bench_cases.PORTABLE:
        yield
        return
    if not isinstance(backend, OpenCLBackend) or backend.device.traits.is_cpu:
        raise ValueError(f"{name} times a kernel for GPUs, and {backend.name} is not one")
    device = backend.device
    backend.device = device.described_by(replace(device.traits, compute_capability=None))
    try:
        yield
    finally:
        backend.device = device


def _means_over_shapes(rows: list[dict[str, Any]]) -> dict[str, float]:
    """The geometric mean of the ratios, for each peer that ran all the shapes."""
    shapes = [row for row in rows if row["name"] in bench_cases.SHAPES]
    if {row["name"] for row in shapes} != bench_cases.SHAPES.keys():
        return {}
    complete = [name for name in shapes[0]["results"] if all(name in row["results"] for row in shapes)]
    return {name: statistics.geometric_mean(row["results"][name]["ratio"] for row in shapes) for name in complete[1:]}


def run(options: argparse.Namespace) -> int:
    backend = selection.current_backend()
    libraries = [peers.CLARRAY, *peers.installed(options.peers)]
    log = sys.stderr if options.json == "-" else sys.stdout
    print(f"{backend.name}, beside {', '.join(each.name for each in libraries[1:]) or 'no peer'}", file=log)
    rows = []
    asked = options.only or bench_cases.DEFAULT
    for name in [each for word in asked for each in (bench_cases.SHAPES if word == "shapes" else [word])]:
        for dtype in options.dtypes or _PRECISIONS[: 1 + backend.has_double]:
            case = bench_cases.CASES[name](np.dtype(dtype), options.size, backend.is_large_gpu)
            # With rewrites, a repeat would reuse the factorisation of the one before.
            with _kernels_for(name), clarray.config(rewrites=False):
                rows.append(_run_case(case, libraries, options.repeats))
            print(_line(rows[-1]), file=log, flush=True)
    for peer, ratio in _means_over_shapes(rows).items():
        print(f"shapes, geometric mean: {ratio:.2f}x {peer}", file=log)
    report = json.dumps({"clarray": clarray.__version__, "device": backend.name, "benchmarks": rows}, indent=2)
    if options.json == "-":
        print(report)
    elif options.json:
        Path(options.json).write_text(report + "\n")
    return 0 if all(row["right"] for row in rows) else 1

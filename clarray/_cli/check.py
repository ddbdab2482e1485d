"""Run every family of kernels against NumPy on this device, and print a report for a bug tracker.

The driver is tried afresh first. Exit status 1 means that the device or a better GPU was refused, or that a job failed.
"""

import argparse
import platform
import time
from collections.abc import Iterator
from contextlib import closing
from importlib import metadata

import clarray
from clarray._cli import info, tour
from clarray.backends.support import child, folders, options

SECONDS = 600.0  # for each job
MEMORY = 4 << 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = [job.__name__ for job in tour.JOBS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="JOB", help=", ".join(names))


def run(arguments: argparse.Namespace) -> int:
    from clarray.backends.opencl import discovery

    choice = options.current().device
    if choice == "numpy" or not isinstance(choice, str | int | None):
        raise ValueError("name one OpenCL device to check: `clarray info` lists them")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "scipy", "pyopencl"))
    print(f"clarray {clarray.__version__}, {versions}, Python {platform.python_version()}, {platform.platform()}")
    for candidate in discovery.candidates():
        candidate.is_tried_again = True
    backend = discovery.choose(choice)
    if backend is None:
        print(discovery.explain_no_device() if choice is None else discovery.explain_no_match(choice))
        return 1
    refusals = discovery.passed_over(backend) if choice is None else []
    for refusal in refusals:
        print(refusal)
    print(f"\n{backend.name}")
    for name, value in info.describe(backend).items():
        print(f"   {name:18} {value}")
    print(flush=True)

    jobs = [(name, real) for real in ("float32", "float64")[: 1 + backend.has_double] for name in arguments.only]
    failures, start = 0, time.monotonic()
    for (name, real), problem in zip(jobs, _problems(jobs, choice), strict=True):
        seconds, start = time.monotonic() - start, time.monotonic()
        print(f"{name:18} {real}  {'FAILED' if problem else 'ok':6} {seconds:5.1f} s", flush=True)
        for line in problem.splitlines():
            print(f"    {line}")
        failures += bool(problem)
    print(f"\n{failures} of {len(jobs)} jobs failed." if failures else f"\nAll {len(jobs)} jobs agree with NumPy.")
    return int(bool(failures or refusals))


def _problems(jobs: list[tuple[str, str]], device: str | int | None) -> Iterator[str]:
    """What went wrong in each job, if anything. After a job that ends its process, the rest get a new one."""
    done = 0
    while done < len(jobs):
        message = {"jobs": jobs[done:], "device": device, "cache_dir": str(folders.cache_folder())}
        try:
            with closing(child.answers(child.command_for(_work), message, SECONDS, MEMORY)) as answers:
                for answer in answers:
                    done += 1
                    yield answer["problem"]
        except child.Died as death:
            if (done := done + 1) <= len(jobs):
                yield f"the driver stopped: {death}"


def _work(message: child.Message) -> Iterator[child.Message]:
    clarray.config(cache_dir=message["cache_dir"], float64=None, fallback="raise", progress=False)
    clarray.config(device=message["device"])
    for name, real in message["jobs"]:
        try:
            getattr(tour, name)(real)
        except Exception as error:
            lines = [line for line in f"{type(error).__name__}: {error}".splitlines() if line.strip()]
            yield {"problem": "\n".join(lines[:12])}
        else:
            yield {"problem": ""}

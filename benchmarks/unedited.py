"""Plain NumPy scripts under `clarray.accel`, beside the same scripts under Python. Transfers count.

    python benchmarks/unedited.py programs --large    # `run()` of the twelve programs, after a warm-up
    python benchmarks/unedited.py scripts             # whole processes: small arrays, and a top-level loop

Each command first fills the kernel cache. Add --profile to see the report of each accelerated run.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from programs import PROGRAMS

TIMING = """
import pickle, sys, time
sys.path.insert(0, sys.argv[1])
import numpy as np
from programs import PROGRAMS
run, seconds = PROGRAMS[sys.argv[2]][0](np, int(sys.argv[3])), []
for _ in range(int(sys.argv[4])):
    start = time.perf_counter()
    result = run()
    seconds.append(time.perf_counter() - start)
samples = [np.ravel(each)[:: 1 + np.size(each) // 100_000] for each in (result if type(result) is tuple else [result])]
sys.stdout.buffer.write(pickle.dumps((seconds, samples)))
"""
SCRIPTS = {
    "nothing": "import numpy",
    "small_arrays": """
import numpy as np
def force(x):
    return -x / np.linalg.norm(x) ** 3
x, v = np.array([1.0, 0.0, 0.0]), np.array([0.0, 1.0, 0.1])
for step in range(150_000):
    v += 1e-3 * force(x)
    x += 1e-3 * v
print(x)
""",
    "plain_python": """
import numpy as np
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
total = 0
for i in range(3_000_000):
    total += i * i % 7
print(fib(31), total)
""",
    "time_stepping": """
import numpy as np
def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
u = np.random.default_rng(0).random((1000, 1000))
for step in range(1500):
    u[1:-1, 1:-1] += 0.2 * laplacian(u)
    u[0] = u[1]
    if step % 100 == 0:
        print(step, f"{u.mean():.9f}")
""",
}


def output_of(options, *arguments):
    """With `options`, the script runs under accel."""
    command = [sys.executable, *([] if options is None else ["-m", "clarray.accel", *options]), *map(str, arguments)]
    start = time.perf_counter()
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout, time.perf_counter() - start


def time_programs(script, options, given):
    script.write_text(TIMING)
    ratios = []
    print(f"{'ms':20}{'NumPy':>10}{'accel':>10}{'ratio':>8}{'first call':>12}")
    for name in given.only or PROGRAMS:
        _, small, large, tolerance = PROGRAMS[name]
        arguments = script, Path(__file__).parent, name, large if given.large else small
        if not given.warm:
            output_of(["--force"], *arguments, 1)
        (plain, expected), (seconds, got) = (
            pickle.loads(output_of(each, *arguments, count)[0]) for each, count in ((None, 1), (options, 5))
        )
        for one, other in zip(got, expected, strict=True):
            assert one.dtype == other.dtype and np.linalg.norm(one - other) <= 10 * tolerance * np.linalg.norm(other)
        later = statistics.median(seconds[1:])
        ratios.append(plain[0] / later)
        print(
            f"{name:20}{plain[0] * 1e3:10.0f}{later * 1e3:10.1f}{ratios[-1]:8.1f}{seconds[0] * 1e3:12.0f}", flush=True
        )
    print(f"{'geometric mean':40}{statistics.geometric_mean(ratios):8.1f}")


def time_scripts(script, options, given):
    print(f"{'seconds':20}{'Python':>10}{'accel':>10}{'ratio':>8}")
    for name in given.only or SCRIPTS:
        script.write_text(SCRIPTS[name])
        if not given.warm:
            output_of(options, script)
        (expected, plain), (got, seconds) = (output_of(each, script) for each in (None, options))
        assert got == expected
        print(f"{name:20}{plain:10.2f}{seconds:10.2f}{plain / seconds:8.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["programs", "scripts"])
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--warm", action="store_true", help="the kernel cache is full already")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure = time_programs if given.suite == "programs" else time_scripts
        measure(Path(folder) / "script.py", ["--profile"] * given.profile, given)


if __name__ == "__main__":
    main()

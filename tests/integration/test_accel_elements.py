"""Loops over single elements are compiled under accel, and still give NumPy's results, types, warnings and errors."""

import math
import os
import subprocess
import sys
import textwrap

import accel_support
import numpy as np
import pytest
from accel_support import check
from support import environment_with

from clarray.accel import costs, offloading, probes, sites
from clarray.accel.elements import compiling

PRELUDE = f"""{accel_support.PRELUDE}import math, types
k, f, z = np.arange(12), v.astype("f4"), v + 1j
small, t = k.astype("i1"), a.T.copy(order="F")
grid = types.SimpleNamespace(u=b, rate=0.5)
rng.random()
"""
FIRST_LINE = PRELUDE.count("\n") + 1


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    monkeypatch.setattr(sites.settings, "is_forced", True)
    monkeypatch.setattr(sites.settings, "is_on", True)
    monkeypatch.setattr(offloading, "_are_others_running", lambda: False)


def compiled_lines(text):
    """Checks the script, and gives the outcome with the lines whose loops the report names as compiled."""
    known = len(sites.every_site)
    outcome = check(text, PRELUDE)
    reasons = " ".join(each.on_device.reason for each in sites.every_site[known:])
    return outcome, [line for line in range(1, 20) if f"line {FIRST_LINE + line - 1} compiled" in reasons]


COMPILED = {
    "recurrence": ([1], "for i in range(1, len(v)):\n v[i] = 0.9 * v[i - 1] + math.sin(i) + np.sqrt(f[i]) % 0.3"),
    "types": (
        [2],
        """
        total, n, x, unused = 0, 0, "text", 0.5
        for i, x in enumerate(f):
            total += x
            n += 1
            m, is_high, p = abs(-small[i]) // 2, x > 0.5, float(x)
            if x > 5:
                never = unused = 1
        """,
    ),
    "orders_and_attributes": (
        [1],
        "for i in range(t.shape[0]):\n for j in range(i):\n  t[i][j] += grid.rate * grid.u.T[i, j] * np.pi",
    ),
    "value_from_before": ([2], "last = (a * 2).sum()\nfor i in range(12):\n if v[i] > 0.7: last = v[i]\n v[i] = last"),
    "while": ([2], "i = 0\nwhile i < 12:\n if v[i] > 0.9: break\n k[i] *= 3\n i += 1"),
    "complex": ([1], "for i in range(12):\n w = z[i] ** 2 + complex(i, 1)\n v[i] = abs(w) + w.real"),
    "pythons_complex": ([2], "w = 0j\nfor i in range(12):\n w += v[i]\n x, y = 1j * v[i], 1j * f[i]"),
    "root_of_zero": ([1], "for i in range(12):\n k[i] = math.copysign(1, (-0.0 * v[i]) ** 0.5)"),
    "infinite_start": ([2], "best = np.inf\nfor x in v:\n best = min(best, x)"),
    "inner_loop": (
        [3],
        """
        def smooth(u, w):
            for step in range(3):
                for i in range(1, 11):
                    w[i] = (u[i - 1] + u[i + 1]) / 2
                u, w = w, u
                print(step, i)
            return u
        c = smooth(v, a[::-1, 2])
        """,
    ),
}


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_loops(interpreted, name):
    outcome, lines = compiled_lines(COMPILED[name][1])
    assert outcome.error is None and lines == COMPILED[name][0], outcome.reasons


# NumPy warns or raises in each of these.
COMPLAINTS = [
    "v[i] = 1 / (v[i] * 1e308 * 1e9)",
    "x = np.log(v[i] - 0.5)",
    "x = v[i] / (i - 3)",
    "v[i] = 1 / (i - 3)",
    "f[i] = v[i] * 1e300",
    "x = f[i] < 1e300",
    "x = small[i] * small[i] * 2",
    "x = abs(small[i] * 0 - 127 - 1)",
    "x = k[i] * 2**61",
    "x = 5 // k[i]",
    "x = 5 % k[i]",
    "k[i] = v[i] * 1e30",
    "v[i] = z[i]",
    "v[i] = float(z[i])",
    "v[i] = math.cos(z[i])",
    "v[i] = abs(complex(1.7e308, 1.7e308))",
    "x = round(v[i] > 0.5)",
    "x = math.trunc(f[i])",
    "x = math.ldexp(v[i], k[i])",
    "for j in range(v[i] > 0.5): pass",
    "for j, x in reversed(enumerate(v)): pass",
    "v[i + 1] = i",
]


@pytest.mark.parametrize("line", COMPLAINTS)
def test_numpy_runs_what_it_complains_of(interpreted, line):
    outcome, lines = compiled_lines(f"for i in range(12):\n b[0, i] += 1\n {line}")
    assert (outcome.warnings or outcome.error) and not lines


@pytest.mark.parametrize(
    "text",
    [
        "for i in range(12):\n c = t * v[i]",
        "for i in range(12):\n c = t[i]",
        "w = v[::-1]\nfor i in range(12):\n v[i] += w[i]",
        "class A:\n p = property(lambda self: v[0])\no = A()\nfor i in range(12):\n v[0] += o.p",
        "w = np.ndarray(12, float, v, 0, [0])\nfor i in range(12):\n w[i] += i",
        "for i in range(12):\n x = math.floor(k[i] + 2**60)",
        "for i in range(12):\n v[i] = x = (i > 2).real",
        "def abs(x): return 7\nfor i in range(12):\n v[i] = abs(v[i])",
        "m = np.ma.masked_less(v, 0.5)\nfor i in range(12):\n m[i] += 1",
    ],
)
def test_other_loops_are_not_compiled(interpreted, text):
    outcome, lines = compiled_lines(text)
    assert outcome.error is None and not lines


def test_a_kernel_has_numpys_bits_and_warnings(monkeypatch):
    monkeypatch.setattr(compiling, "_reason_to_leave", lambda estimate: None)  # a GPU alone would leave it to Python
    text = """
        def scan(x, total=0.0):
            for i in range(1, len(x)):
                x[i] = x[i - 1] * x[i] + 0.1
                total += 1 / x[i]
            return total
        s = scan(v)
        rng.random()
        u = scan(b[0] * 1e200)
    """
    outcome, lines = compiled_lines(text)
    expected = accel_support.run(text, False, PRELUDE).variables
    assert lines == [2] and outcome.warnings, outcome.reasons
    assert outcome.variables["s"] == expected["s"] and np.array_equal(outcome.variables["v"], expected["v"])


@pytest.mark.parametrize(
    ("turns", "line", "reason"),
    [
        (9, "x[i] += 1", "it is short"),
        (10**9, "if x[i] > 0.5: break", "may end early"),
        (5000, "v[i % 12] += 1", "its arrays are small"),
        (5000, "x[i : i + 2] += 1", "it has a slice"),
        (5000, "x[i] += 1", "too little to pay for starting"),
    ],
)
def test_the_report_says_why_a_loop_stayed(monkeypatch, turns, line, reason):
    monkeypatch.setattr(sites.settings, "is_forced", False)
    monkeypatch.setattr(probes, "rates_for", lambda *_: costs.Rates())
    monkeypatch.setattr(offloading._Device, "rates", costs.Rates())
    monkeypatch.setattr(offloading._Device, "is_open", True)
    monkeypatch.setattr(sys, "gettrace", lambda: None)  # coverage's
    monkeypatch.setattr(offloading, "_LOOKING_SECONDS", math.inf)
    monkeypatch.setattr(sites.ledger, "balance", 0.0)
    outcome = check(f"x = rng.random(5000)\nfor _ in range(20):\n for i in range({turns}):\n  {line}")
    assert not outcome.regions and reason in outcome.reasons[2]


def words_printed(tmp_path, script, *options):
    (path := tmp_path / "script.py").write_text(textwrap.dedent(script), encoding="utf-8")
    command = [sys.executable, "-m", "clarray.accel", *options, path]
    return subprocess.check_output(command, env=environment_with(), text=True, timeout=120).split()


@pytest.mark.thorough
def test_ctrl_c_stops_a_loop_that_never_ends(tmp_path):
    if os.environ.get("CLARRAY_DEVICE") == "numpy":
        pytest.skip("it needs a kernel")
    script = """
        import _thread, threading, numpy as np
        timer = threading.Timer(4, _thread.interrupt_main)
        timer.daemon = True
        x = np.ones(5000)
        timer.start()
        try:
            for i in range(5000):
                while x[i] > 0:
                    x[i] *= 1.0
        except KeyboardInterrupt:
            for each in threading.enumerate():
                if each.name == "clarray-accel":
                    each.join()
        print(x.sum())
    """
    assert words_printed(tmp_path, script, "--force") == ["5000.0"]


def test_short_loops_do_not_import_clarray(tmp_path):
    script = """
        import sys, numpy as np
        x = np.ones(10_000)
        for i in range(1, len(x)):
            x[i] += x[i - 1]
        for i in range(10**9):
            if x[i] > 50:
                break
        print(x[-1], i, "clarray._core" in sys.modules)
    """
    assert words_printed(tmp_path, script) == ["10000.0", "50", "False"]

"""`python -m clarray.accel`, `clarray run` and the IPython extension, beside plain Python."""

import subprocess
import sys
import textwrap
import threading

import pytest
from accel_support import check
from support import environment_with

from clarray.accel import attempts, offloading, sites
from clarray.backends import profiling

ACCEL = ("-m", "clarray.accel")
FORCED = (*ACCEL, "--force", "--device", "numpy")


@pytest.fixture
def python(tmp_path):
    def run(*arguments, typed="", **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text), encoding="utf-8")
        options = {"cwd": tmp_path, "env": environment_with(), "input": typed, "capture_output": True, "timeout": 300}
        done = subprocess.run([sys.executable, *arguments], text=True, **options)
        return done.returncode, done.stdout, done.stderr

    return run


SURROUNDINGS = """
    '''Its text.'''
    import atexit, sys
    print(sys.argv, sys.path[0], __file__, __name__, __doc__, __spec__ and __spec__.name)
    print(sorted(globals().keys() - {"__annotations__"}))
    atexit.register(lambda: print(sys.modules["__main__"].__doc__))
    sys.exit(3)
"""


@pytest.mark.parametrize("target", [("script.py",), ("-m", "script")], ids=["file", "module"])
def test_a_script_finds_the_usual_surroundings(python, target):
    arguments = (*target, "--profile", "-m", "--", "x")
    expected = python(*arguments, script=SURROUNDINGS)
    assert expected[0] == 3
    assert python(*ACCEL, *arguments) == expected
    assert python("-m", "clarray", "run", *arguments) == expected


def test_tracebacks_warnings_and_the_report(python):
    helper = "def step(u, k):\n    u += 1\n    return u[4 * k] / (k * u[0])\n"
    script = """
        import numpy as np
        from helper import step
        u = np.ones((6, 6))
        w = u @ u
        for k in range(3):
            print(step(u, k))
    """
    expected = python("script.py", script=script, helper=helper)
    assert expected[0] == 1 and "RuntimeWarning" in expected[2] and "IndexError" in expected[2]
    status, printed, errors = python(*FORCED, "--profile", "script.py")
    errors, _, report = errors.partition("clarray.accel: ")
    assert (status, printed, errors) == expected
    assert "script.py:4-5" in report and "helper.py:2" in report


def test_a_module_fails_as_under_python(python):
    expected = python("-m", "script", script="import numpy as np\nnp.ones(3)[3]")
    assert python(*ACCEL, "-m", "script") == expected


def test_a_script_with_the_name_of_a_standard_module_runs_once(python):
    script = "import numpy as np\nprint('start')\nprint(np.ones(9).sum())"
    assert python(*FORCED, "queue.py", queue=script) == (0, "start\n9.0\n", "")


def test_pdb_stops_only_at_the_users_lines(python):
    script = """
        import numpy as np
        def double(x):
            y = x * 2
            return y
        breakpoint()
        x = np.ones(3)
        x = double(x)
        print(x)
    """
    typed = "next\nbreak 5\ncontinue\np y\nnext\nnext\ncontinue\n"
    expected = python("script.py", script=script, typed=typed)
    status, printed, _ = python(*ACCEL, "script.py", typed=typed)
    assert status == 0 and "sites.py" not in printed
    assert printed.count("array([2., 2., 2.])") == expected[1].count("array([2., 2., 2.])") > 0


def test_bad_input(python):
    assert python(*ACCEL, "script.py", script="x = (") == python("script.py")
    assert "there is no file 'absent.py'" in python(*ACCEL, "absent.py")[2]
    script = "import numpy as np\nprint(np.ones(9).sum())"
    status, printed, errors = python(*ACCEL, "--force", "--device", ",", "script.py", script=script)
    assert (status, printed) == (0, "9.0\n") and "leaves the script to NumPy: --device ," in errors
    assert "name a script" in python(*ACCEL)[2]


@pytest.mark.thorough
def test_processes_and_threads(python):
    script = """
        import cloudpickle, multiprocessing, pickle
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        class Result:
            pass
        def total(k):
            x = np.full((20, 20), float(k))
            return (x @ x).sum()
        def fill(k):
            for _ in range(20):
                out[k] += np.ones(20) * k
        if __name__ == "__main__":
            print(total(2), pickle.dumps([Result(), total]), pickle.loads(cloudpickle.dumps(total))(3))
            for method in sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(total, range(3)))
            out = np.zeros((4, 20))
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(fill, range(4)))
            print(out.sum(axis=1))
    """
    assert python(*ACCEL, "--force", "script.py", script=script)[:2] == python("script.py")[:2]


def test_a_notebook(python):
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        from clarray.accel import sites
        sites.settings.is_forced, sites.settings.device = True, "numpy"
        shell = InteractiveShell.instance()
        cells = ["%load_ext clarray.accel", "import numpy as np", "x = np.ones((9, 9))\\ny = x @ x\\nfloat(y.sum())"]
        for cell in cells:
            assert shell.run_cell(cell).success
        assert shell.user_ns["_"] == 729 and sum(each.on_device.runs for each in sites.every_site) == 2
        report = shell.run_cell("%%clarray_accel_profile\\nz = np.exp(y) < x\\nz &= z").result
        assert [row[:3] for row in report.rows if row[1] == "device"] == [("1-2", "device", "1")], report
        assert "np.exp(y) &lt; x" in report._repr_html_()
        shell.run_cell("%unload_ext clarray.accel")
        known = len(sites.every_site)
        assert shell.run_cell("x + x").success and len(sites.every_site) == known
    """
    status, _, errors = python("script.py", script=f"\n        import os; os.environ['IPYTHONDIR'] = '.'{script}")
    assert status == 0, errors


def test_a_slow_compiler_does_not_block_the_script(interpreted, monkeypatch):
    compiled = threading.Event()

    def compile_slowly(_):
        with profiling.compiling("a kernel"):
            compiled.wait()

    monkeypatch.setattr(sites.settings, "is_forced", True)
    monkeypatch.setattr(sites.settings, "is_on", True)
    monkeypatch.setattr(offloading, "_are_others_running", lambda: False)
    monkeypatch.setattr(offloading, "_patience", lambda *_: 0.01)
    monkeypatch.setattr(attempts.device.Device, "verify", compile_slowly)
    try:
        outcome = check("a += b\nprint(a.shape)\nkept = a.copy()")
    finally:
        compiled.set()
        attempts.Attempt.latest.join()
    assert not outcome.regions and outcome.reasons[1] == attempts.COMPILING
    assert (outcome.variables["a"] == outcome.variables["kept"]).all()  # the abandoned attempt has written nothing


def test_a_region_is_not_abandoned_once_its_kernels_are_compiled(interpreted, monkeypatch):
    def compile_and_run(_):
        with profiling.compiling("a kernel"):
            pass
        clock.append(clock[-1] + 1000)
        threading.Event().wait(0.1)

    clock = [1.0]
    monkeypatch.setattr(sites.settings, "is_forced", True)
    monkeypatch.setattr(sites.settings, "is_on", True)
    monkeypatch.setattr(offloading, "_are_others_running", lambda: False)
    monkeypatch.setattr(offloading, "_patience", lambda *_: 10)
    monkeypatch.setattr(attempts, "perf_counter", lambda: clock[-1])
    monkeypatch.setattr(attempts.device.Device, "verify", compile_and_run)
    assert check("a += b").regions[-1] == (1, 1)


def test_small_arrays_never_import_clarray_and_the_script_still_can(python):
    script = """
        import sys
        assert "numpy" not in sys.modules  # a script may first set its variables
        import numpy as np
        x = np.ones((9, 9))
        print((x @ x).sum(), "clarray.ops" in sys.modules)
        from clarray.linalg import norm
        print(norm.__name__, sys.modules["clarray"].Array.__name__)
    """
    assert python(*ACCEL, "script.py", script=script) == (0, "729.0 False\nnorm Array\n", "")

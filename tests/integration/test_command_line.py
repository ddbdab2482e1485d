import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT

import clarray as ca
from clarray._cli import main


def test_info_names_the_device_and_its_limits(capsys):
    assert main(["info"]) == 0
    text = capsys.readouterr().out
    assert f"0: {ca.devices()[0].name}" in text
    assert "memory_limit" in text


@pytest.mark.thorough
def test_demo(capsys):
    assert main(["demo"]) == 0
    text = capsys.readouterr().out
    assert all(word in text for word in ("Device: ", "Plan: ", "product", "residual", "NumPy"))


@pytest.mark.thorough
def test_bench_checks_results_and_gives_json(capsys):
    assert (
        main(
            ["bench", "--size", "64", "--repeats", "1", "--peers", "numpy", "--only", "matmul", "elementwise", "--json"]
        )
        == 0
    )
    rows = json.loads(capsys.readouterr().out)["benchmarks"]
    assert {row["name"] for row in rows} == {"matmul", "elementwise"}
    assert all(row["right"] and row["results"]["NumPy"]["ratio"] > 0 for row in rows)


def test_an_unknown_device_is_a_message_not_a_traceback(capsys):
    assert main(["demo", "--device", "no such card"]) == 2
    assert "no usable device" in capsys.readouterr().err


def sources(folder):
    return [path for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".cl", ".typed")]


@pytest.mark.thorough
def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=shutil.ignore_patterns(".*", "build"))
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = {name for name in wheel.namelist() if name.startswith("clarray/")}
    expected = {
        path.relative_to(ROOT).as_posix() for folder in ("clarray", "ops", "backends") for path in sources(folder)
    }
    assert packed == {name if name.startswith("clarray/") else f"clarray/{name}" for name in expected}
    demo = subprocess.run(
        [sys.executable, "-m", "clarray", "demo"], cwd=tmp_path / "site", capture_output=True, text=True
    )
    assert (demo.returncode, "residual" in demo.stdout) == (0, True), demo.stderr

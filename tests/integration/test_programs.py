"""The programs of the benchmarks agree with NumPy, with no host fallback."""

import runpy

import numpy as np
import pytest
from support import ROOT

import clarray as ca

TWELVE, MORE, COMPARE = (
    runpy.run_path(str(ROOT / "benchmarks" / f"{name}.py")) for name in ("programs", "more_programs", "compare")
)
PROGRAMS = TWELVE["PROGRAMS"] | MORE["PROGRAMS"]
BEYOND_CI = {"mlp_training", *MORE["PROGRAMS"]}


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.exhaustive] * (name in BEYOND_CI)) for name in PROGRAMS]
)
def test_program(name):
    program, size, _, tolerance = PROGRAMS[name]
    with ca.config(fallback="raise"):
        outputs, _, _ = COMPARE["measure"](ca, program, size, repeats=1)  # the second run is batched
    COMPARE["check"](outputs, COMPARE["measure"](np, program, size, repeats=0)[0], tolerance)

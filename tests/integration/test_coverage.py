import runpy

import pytest
from support import ROOT


def test_the_coverage_page_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "coverage.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    if f"NumPy {script['NUMPY']}." not in written:
        pytest.skip("the page describes another version of NumPy")
    assert written == script["page"](), "run `python docs/coverage.py`"

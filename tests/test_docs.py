"""The manual's examples run."""

import re

import pytest
from support import ROOT, run_python

PAGES = ["README.md", *(f"docs/{name}.md" for name in ("laziness", "memory", "setup", "decorators"))]


@pytest.mark.thorough
@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    (tmp_path / "examples.py").write_text("\n".join(blocks), encoding="utf-8")
    process = run_python(f"import os, runpy; os.chdir({str(tmp_path)!r}); runpy.run_path('examples.py')")
    assert (process.returncode, process.stderr) == (0, "")


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)

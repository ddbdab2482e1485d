"""The manual's examples run, its links lead somewhere, and its reference pages match the code."""

import re
import runpy
import subprocess
import sys

import pytest
from support import ROOT, environment_with, quick

from clarray.backends.support import options

PAGES = {page.name: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def examples_in(name):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", text_of(name), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("name", quick(filter(examples_in, PAGES), "options.md", "laziness.md"))
def test_examples(name, tmp_path, real_backend):
    (tmp_path / "examples.py").write_text(examples_in(name), encoding="utf-8")
    command = [sys.executable, "examples.py"]
    environment = environment_with(CLARRAY_FLOAT64="float64" if real_backend.has_double else "float32")
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
    assert (process.returncode, process.stderr) == (0, "")


def links_in(name):
    return re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(name))


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files_and_headings(name):
    for target, anchor in links_in(name):
        path = PAGES[name].parent / (target or name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_index_and_the_readme_list_every_page():
    for name in ("index.md", "README.md"):
        listed = {target.removeprefix("docs/") for target, _ in links_in(name)}
        assert PAGES.keys() - listed <= {name, "README.md"}


def test_the_options_page_has_every_option():
    rows = re.findall(r"^\| `(\w+)` \|", text_of("options.md"), re.MULTILINE)
    assert sorted(rows) == sorted(options._READERS)


def test_the_api_page_is_current():
    pytest.importorskip("distributed")
    assert text_of("api.md") == runpy.run_path(str(ROOT / "docs" / "api.py"))["page"](), "run `python docs/api.py`"


def test_the_chart_is_current():
    chart = runpy.run_path(str(ROOT / "docs" / "chart.py"))["chart"]()
    assert chart.count("<rect") == 24
    assert (ROOT / "docs" / "programs.svg").read_text(encoding="utf-8") == chart, "run `python docs/chart.py`"

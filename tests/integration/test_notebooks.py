"""The notebooks run, and the displays work in a real browser.

The quick suite collects this file without the `notebooks` extra, so the tests import that themselves.
"""

import json
import os
import shutil

import pytest
from support import ROOT, sample

import clarray as ca

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
THEMES = {"light": ("rgb(17, 17, 17)", "white"), "dark": ("rgb(238, 238, 238)", "#111")}


def test_notebooks_are_kept_without_outputs():
    assert len(NOTEBOOKS) == 7
    for path in NOTEBOOKS:
        assert not any(
            cell.get("outputs") or cell.get("execution_count") for cell in json.loads(path.read_bytes())["cells"]
        )


@pytest.mark.thorough
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("CLARRAY_FALLBACK", "raise")
    notebook = NotebookClient(nbformat.read(path, 4), timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / path.name)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any('class="clarray' in output.get("data", {}).get("text/html", "") for output in outputs)
    # IPython reports a display that fails as an output, and goes on.
    assert not [output for output in outputs if output.output_type == "error"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "this test needs Chromium on PATH: on Debian, `apt-get install chromium`"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.mark.thorough
@pytest.mark.parametrize("theme", THEMES)
def test_displays_in_a_browser(browser, theme, tmp_path):
    from playwright.sync_api import expect

    with ca.profile() as profile:
        a = ca.asarray(sample((40, 40)))
        ca.asnumpy(a + 1)
    things = {"array": a, "plan": ca.explain(ca.tanh(a @ a + 1).sum(axis=0)), "profile": profile}
    sections = "".join(f"<section id={name}>{thing._repr_html_()}</section>" for name, thing in things.items())
    ink, paper = THEMES[theme]
    path = tmp_path / "page.html"
    path.write_text(
        f"<!doctype html><meta charset=utf-8><body style='color:{ink};background:{paper}'>{sections}", "utf-8"
    )

    page, problems, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())

    expect(page.locator("#array td").first).to_have_text(f"{sample((40, 40))[0, 0]:.5g}")
    expect(page.locator("#profile rect.ca-solid", has_text="add")).to_be_visible()
    for text in page.locator("svg text").all():
        expect(text).to_have_css("fill", ink)
    for node in page.locator("#plan g").all():
        whole, box = (part.evaluate("part => part.getBBox().width") for part in (node, node.locator("rect")))
        assert whole == pytest.approx(box), "text spills out of its box"

    product, total = (step.locator("pre").first for step in page.locator("details").all())
    expect(product).to_be_hidden()
    page.locator("#plan g", has_text="matmul").click()
    expect(product).to_be_visible()
    expect(product).to_contain_text("KERNEL void gemm")
    expect(total).to_be_hidden()
    page.locator("summary").last.click()
    expect(total).to_be_visible()
    expect(total).to_contain_text("tanh")
    assert (problems, requests) == ([], [path.as_uri()])

"""The examples of the README and the docs run, and their links and names are real."""

import importlib
import inspect
import re
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import pytest

import latml

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = re.findall(
    r"automodule:: (\S+)", "".join(page.read_text() for page in ROOT.glob("docs/reference/*.rst"))
)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_python_examples_run(page, tmp_path):
    blocks = re.findall(
        r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", page.read_text(), re.M | re.S
    )
    (tmp_path / "page.py").write_text("\n".join(blocks))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # An output that a page shows is a list of rows of numbers. They may drift, but not so far that
    # the text about them becomes untrue.
    shown = "".join(
        re.findall(r"<!-- output -->\n```text\n(.*?)^```", page.read_text(), re.M | re.S)
    )
    if shown:
        assert numbers_in_rows(done.stdout) == pytest.approx(numbers_in_rows(shown), rel=0.15)


def numbers_in_rows(text):
    return [float(x) for row in re.findall(r"^\[([\d. ]+)\]$", text, re.M) for x in row.split()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in latml.__all__ if not re.search(rf"`(latml\.)?{name}\b", text)] == []
    assert all(getattr(latml, name) for name in latml.__all__)


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_has_an_example(package):
    module = importlib.import_module(package)
    public = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
    lacking = [
        name
        for name, each in public.items()
        if not inspect.ismodule(each) and ">>>" not in (each.__doc__ or "")
    ]
    assert lacking == []


def test_the_reference_has_every_public_package():
    public = [getattr(latml, name) for name in latml.__all__]
    assert {each.__name__ for each in public if inspect.ismodule(each)} <= set(PACKAGES)


def test_each_dotted_name_of_the_manual_needs_only_import_latml():
    text = "".join(page.read_text() for page in PAGES)
    names = sorted(set(re.findall(r"(?<!from )\blatml(?:\.[a-z_]+)+\.[A-Za-z_]+", text)))
    assert "latml.planning.Rule" in names
    # Importing one package binds others, which must not be what makes a name work.
    assert {name.split(".")[1] for name in names} <= set(latml.__all__)
    assert all(attrgetter(name.removeprefix("latml."))(latml) for name in names)


def test_importing_latml_and_its_help_load_nothing_heavy():
    code = "import sys, latml.cli; latml.cli.build_app(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "xarray", "dask", "numba", "sklearn"} & set(loaded.stdout.split())

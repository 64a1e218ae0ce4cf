"""The examples of the README and the docs run, and their links and names are real."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import latml

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_python_examples_run(page, tmp_path):
    blocks = re.findall(
        r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", page.read_text(), re.M | re.S
    )
    (tmp_path / "page.py").write_text("\n".join(blocks))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in latml.__all__ if not re.search(rf"`(latml\.)?{name}\b", text)] == []
    assert all(getattr(latml, name) for name in latml.__all__)


def test_importing_latml_and_its_help_load_nothing_heavy():
    code = "import sys, latml.cli; latml.cli.build_app(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "xarray", "dask", "numba", "sklearn"} & set(loaded.stdout.split())

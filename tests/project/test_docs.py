"""The manual's code runs, and its links lead somewhere."""

import importlib
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_of(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    return "\n".join(blocks)


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page)], ids=lambda p: p.name)
def test_the_code_runs(page, run_python, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "page.py").write_text(python_of(page), "utf-8")
    run_python("import runpy; runpy.run_path('page.py', run_name='__main__')")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.parametrize(
    "module",
    [
        "",
        ".compat",
        ".detection",
        ".operators.detection",
        ".fixed_point",
        ".tools",
        ".benchmarking",
    ],
)
def test_the_reference_names_everything_public(module):
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    names = importlib.import_module(f"tflite_c{module}").__all__
    assert [name for name in names if not re.search(rf"`@?{name}\b", reference)] == []


def test_the_digits_example_reads_its_drawings(run_python):
    script = ROOT / "examples/classify_digits.py"
    process = run_python(
        "import runpy; runpy.run_path(sys.argv.pop(), run_name='__main__')", script
    )
    assert re.findall(r"(\d) \(", process.stdout.splitlines()[-1]) == list("0247")

"""The manual says what is so.

A page's `python` blocks run in order, in a kernel of their own. A `text` block that comes straight after one
is what it prints. `<!-- not run -->` on the line before a block leaves it out.
"""

import re
import runpy
from pathlib import Path

import pytest
from kernels import execute
from nbformat.v4 import new_code_cell, new_notebook

from msnb.notebook.options import CELL_MAGICS, LINE_MAGICS, OPTIONS

ROOT = Path(__file__).parent.parent
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "notebooks/README.md", *sorted(ROOT.glob("docs/*.md"))]
}
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```\n(?:\n?```text\n(.*?)^```)?", re.M | re.S)


def shown(cell):
    """What a cell prints, and the text of its result or error. Pictures are left out."""
    parts = []
    for output in cell.outputs:
        if output.output_type == "error":
            parts.append(re.sub(r"\x1b\[[\d;]*m", "", "\n".join(output.traceback)) + "\n")
        elif output.output_type == "stream" or list(output.data) == ["text/plain"]:
            parts.append(output.get("text") or output.data["text/plain"] + "\n")
    return "".join(parts)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if EXAMPLE.search(text)])
def test_the_examples_run_and_print_what_the_page_says(page, tmp_path):
    examples = EXAMPLE.findall(PAGES[page])
    cells = [new_code_cell(code) for code, _ in examples]
    for cell, (_, expected) in zip(cells, examples):
        cell.metadata["tags"] = ["raises-exception"] * bool(re.match(r"\w+Error: ", expected))
    execute(new_notebook(cells=cells), tmp_path)
    for cell, (code, expected) in zip(cells, examples):
        assert not expected or shown(cell).strip() == expected.strip(), code


def anchors(text):
    titles = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", text, flags=re.M | re.S), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`]*`", "", PAGES[page], flags=re.M | re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target.read_text(encoding="utf-8")), (file, anchor)
    for path in re.findall(r"(?<![\w/.-])(\w[\w/]*/\w+\.(?:py|js))\b", PAGES[page]):
        assert (ROOT / path).exists() or any(ROOT.glob(f"msnb/**/{path}")), path


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(([^)#]+\.md)", PAGES["README.md"]))
    assert listed == PAGES.keys() - {"README.md"}


def test_every_magic_and_option_is_described():
    words = [*(f"%%{name}" for name in CELL_MAGICS), *(f"%{name}" for name in LINE_MAGICS)]
    words += [option for options in OPTIONS.values() for option in options]
    assert not [word for word in words if not re.search(rf"[ `\[]{word}\b", PAGES["docs/magics.md"])]


def test_the_api_page_has_not_drifted():
    page = runpy.run_path(str(ROOT / "scripts/write_api.py"))["page"]()
    assert page == PAGES["docs/api.md"], "run `make api`"


def test_the_table_of_back_ends_has_not_drifted():
    page = runpy.run_path(str(ROOT / "scripts/write_backends.py"))["page"]()
    assert page == PAGES["docs/backends.md"], "run `make api`"


def test_the_stubs_have_not_drifted():
    stubs = runpy.run_path(str(ROOT / "scripts/write_stubs.py"))["stubs"]()
    stale = [path.name for path, text in stubs.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make api`"

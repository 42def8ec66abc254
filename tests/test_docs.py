"""The manual's code runs as written, and its links lead somewhere."""

import re
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def code_of(page):
    """Its Python blocks, less those that are marked as not run."""
    blocks = re.findall(
        r"(<!-- not run -->\s*)?^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
    )
    return [code for skipped, code in blocks if not skipped]


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "manual", module := types.ModuleType("manual"))
    try:
        for number, code in enumerate(code_of(page), 1):
            exec(compile(code, f"{page.name}, block {number}", "exec"), vars(module))
    finally:
        plt.close("all")
    assert "tg" in vars(module) or "Value" in vars(module)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.M | re.S)
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_both_readmes_give_the_same_commands():
    english, vietnamese = (
        re.findall(r"^```sh\n.*?^```", (ROOT / name).read_text("utf-8"), re.M | re.S)
        for name in ("README.md", "README.vi.md")
    )
    assert english == vietnamese != []

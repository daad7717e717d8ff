"""The manual's code runs as it stands, and its links lead somewhere.

A page's `python` blocks make one program. A block that only illustrates is marked `py`.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def program_in(name):
    """The page with all but its Python blanked out, so that a traceback gives the page's own line numbers."""
    text, program = PAGES[name].read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            program += "\n" * (text.count("\n", 0, block.start(2)) - program.count("\n")) + block[2]
    return program


@pytest.mark.parametrize("name", [name for name in PAGES if program_in(name)])
def test_the_code_runs(name, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(program_in(name), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def prose_of(path):
    return BLOCK.sub("", path.read_text(encoding="utf-8"))


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page, broken = PAGES[name], []
    for file, anchor in set(re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", re.sub(r"`.*?`", "", prose_of(page)))):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append((file, anchor))
    assert broken == []

"""What is public stays, and the pages that describe it are current."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REGENERATE = "Run `python scripts/generate.py`, and commit the result."

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "scripts")
    generate, surface, coverage = map(importlib.import_module, ["generate", "surface", "coverage_page"])


def test_no_pinned_name_or_signature_has_changed():
    assert generate.breaks() == [], "This breaks programs that were written for a release."


def test_every_public_name_is_pinned():
    unpinned = set(surface.pinned_lines()) - set(generate.PINNED.read_text().splitlines())
    assert unpinned == set(), f"If these are meant to stay public for good: {REGENERATE}"


@pytest.mark.parametrize("path", generate.PAGES)
def test_generated_page_is_current(path):
    is_current = (ROOT / path).read_text(encoding="utf-8") == generate.PAGES[path]()
    assert is_current, REGENERATE


@pytest.fixture(scope="module")
def words_in_tests():
    return {word for path in (ROOT / "tests").rglob("*.py") for word in re.findall(r"\w+", path.read_text("utf-8"))}


SHARES = dict.fromkeys(["activations", "callbacks", "initializers", "losses", "metrics", "optimizers"], 0.9)
SHARES |= {"layers": 0.75, "ops": 0.75}


@pytest.mark.parametrize("namespace", SHARES)
def test_most_of_keras_is_supported_and_named_in_a_test(namespace, words_in_tests):
    supported = coverage.supported(namespace)
    tested = {id(value) for name, value in supported.items() if name in words_in_tests}
    lacking = [name for name in coverage.KERAS_NAMES[namespace] if id(supported.get(name)) not in tested]
    assert 1 - len(lacking) / len(coverage.KERAS_NAMES[namespace]) >= SHARES[namespace], lacking

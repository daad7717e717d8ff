"""Rewrites the generated pages under docs/ and the pinned public interface."""

import argparse
from pathlib import Path

import coverage_page
import reference_page
import surface

ROOT = Path(__file__).parents[1]
PAGES = {"docs/keras-coverage.md": coverage_page.render, "docs/reference.md": reference_page.render}
PINNED = ROOT / "tests/project/public_api.txt"


def breaks() -> list[str]:
    """The pinned lines that no longer hold."""
    return sorted(set(PINNED.read_text().splitlines()) - set(surface.pinned_lines()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accept-breaks", action="store_true", help="pin even if a name or signature has changed")
    accept = parser.parse_args().accept_breaks
    for path, render in PAGES.items():
        (ROOT / path).write_text(render(), encoding="utf-8")
    if not accept and (broken := breaks()):
        advice = "If every call that worked still works, run this again with --accept-breaks."
        raise SystemExit("\n".join(["These pinned lines have gone or changed:", *broken, advice]))
    PINNED.write_text("\n".join(surface.pinned_lines()) + "\n")


if __name__ == "__main__":
    main()

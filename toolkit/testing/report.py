"""Comparing a run with its baseline, in words that tell rounding from a real change."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import zip_longest

from toolkit.testing.baseline import Baseline
from toolkit.testing.circumstances import ENVIRONMENT

_ROWS_BEFORE, _ROWS_AFTER = 2, 5
_ROUNDING = 1e-5  # About a hundred float32 ulps, which another order of summation reaches within an epoch.


def differences(old: Baseline, new: Baseline, rtol: float, atol: float) -> str | None:
    """A report on how the values differ, or None if they agree."""

    def agree(a: float | None, b: float | None) -> bool:
        if a is None or b is None:
            return False
        if not (math.isfinite(a) and math.isfinite(b)):
            return str(a) == str(b)
        return abs(a - b) <= atol + rtol * abs(a)

    first: dict[str, int] = {}
    for name in [name for name in old.series if name in new.series]:
        verdicts = [agree(a, b) for a, b in zip_longest(old.series[name], new.series[name])]
        if not all(verdicts):
            first[name] = verdicts.index(False)
    lines = [f"{name!r} is in the baseline, but not in this run." for name in old.series if name not in new.series]
    lines += [f"{name!r} is in this run, but not in the baseline." for name in new.series if name not in old.series]
    if first:
        name = min(first, key=lambda name: (first[name], name != "loss"))
        lines += _table(name, new.unit, first.pop(name), old.series[name], new.series[name])
        lines += [f"{other!r} first differs at {new.unit} {place + 1}." for other, place in first.items()]
    return "\n".join([*lines, "", *_circumstances(old, new)]) if lines else None


def _relative(old: float, new: float) -> float:
    return 0.0 if old == new else abs(new - old) / abs(old) if old else math.inf


def _table(name: str, unit: str, first: int, old: list[float], new: list[float]) -> Iterator[str]:
    yield f"{name!r} first differs at {unit} {first + 1}:"
    yield f"  {unit:>6}  {'baseline':<24}{'now':<24}relative change"
    for place, (a, b) in enumerate(zip_longest(old, new)):
        if first - _ROWS_BEFORE <= place <= first + _ROWS_AFTER:
            change = "" if a is None or b is None else f"{_relative(a, b):.1e}"
            yield f"{'>' if place == first else ' '} {place + 1:>6}  {_cell(a):<24}{_cell(b):<24}{change}".rstrip()
    if len(old) != len(new):
        yield f"The baseline has {len(old)} values, and this run {len(new)}."
    if first < min(len(old), len(new)):
        small = _relative(old[first], new[first]) < _ROUNDING
        verdict = "small enough to be rounding" if small else "larger than rounding usually is"
        yield f"The first difference is {verdict}."


def _cell(value: float | None) -> str:
    return "-" if value is None else repr(value)


def _circumstances(old: Baseline, new: Baseline) -> Iterator[str]:
    before, now = old.circumstances, new.circumstances
    changed = [key for key in {**before, **now} if before.get(key) != now.get(key)]
    if old.numerics != new.numerics:
        yield f"The numerics version went from {old.numerics} to {new.numerics}: this release rounds differently."
    if changed:
        yield "What differs in the recorded circumstances:"
    for key in changed:
        yield "  {}: {} -> {}".format(key, *_contrast(before.get(key, "(absent)"), now.get(key, "(absent)")))
    if all(key.startswith(ENVIRONMENT) for key in changed):
        yield "What was recorded of the model and the data is unchanged, so look at the code and the seed."


def _contrast(old: str, new: str) -> tuple[str, str]:
    """Of two lists of settings for one class, only the settings that differ."""
    (kind, _, before), (other_kind, _, now) = old.partition("("), new.partition("(")
    if not kind or kind != other_kind:
        return old, new
    first, second = before.removesuffix(")").split(", "), now.removesuffix(")").split(", ")
    only_old, only_new = [x for x in first if x not in second], [x for x in second if x not in first]
    return (f"{kind}({', '.join(only_old)})", f"{kind}({', '.join(only_new)})") if only_old or only_new else (old, new)

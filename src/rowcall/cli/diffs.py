"""Prints how two tables differ: in sum, and by examples of rows."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from rowcall.cli.console import say
from rowcall.core.wording import listed

if TYPE_CHECKING:
    from rowcall.transform.diff import Diff

_LONGEST_VALUE = 60


def show_impact(diff: "Diff", exposures: Collection[str], prefix: str = "") -> None:
    if diff.sums:
        say(f"  {prefix}In sum: {listed(list(map(str, diff.sums)))}")
    if exposures and not diff.is_empty:
        say(f"  {prefix}Exposures affected: {', '.join(exposures)}")


def show_examples(diff: "Diff", title: str = "") -> None:
    lines = [f"+ {_values(row, row)}" for row in diff.examples.added]
    lines += [f"- {_values(row, row)}" for row in diff.examples.removed]
    for row in diff.examples.changed:
        pairs = ((name, value, row.after[name]) for name, value in row.before.items())
        changes = (f"{name} {_short(old)} -> {_short(new)}" for name, old, new in pairs if repr(old) != repr(new))
        lines.append(f"~ {_values(row.after, diff.key)}: {', '.join(changes)}")
    if lines and title:
        say(f"\n{title}", "bold")
    for line in lines:
        say(f"  {line}")


def _values(row: dict[str, Any], names: Collection[str]) -> str:
    return ", ".join(f"{name} {_short(row[name])}" for name in names)


def _short(value: object) -> str:
    text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."

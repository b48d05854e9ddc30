"""What the demo needs to know of an example pipeline."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Workspace:
    """Where an example sets itself up."""

    project_dir: Path
    scratch_dir: Path
    """Removed when the demo ends."""
    data_dir: Path | None
    """The real data sets, if the user gave any."""
    stack: ExitStack
    """Holds servers until the demo ends."""

    def real(self, name: str) -> Path | None:
        return self.data_dir / name if self.data_dir and (self.data_dir / name).exists() else None


@dataclass(frozen=True)
class Example:
    """A pipeline whose source is ready."""

    name: str
    description: str
    """One line: which data, and through which store."""
    title: str
    query: str
    """Shown at the end, under `title`, if its table was published."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables that point rowcall.yml at the emulator."""
    after_first_load: Callable[[], None] | None = None
    """Changes the source between a load of its own and the demo's run."""
    more_results: Mapping[str, str] = field(default_factory=dict)
    """Further queries, by their titles."""
    drip: Callable[[int], str] | None = None
    """Makes the n-th small arrival of a live demo, and says in a few words what it was."""


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
    return path

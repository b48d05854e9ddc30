"""Times whole commands in turn with their baselines."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import yaml

from rowcall.config.read import read_project
from rowcall.ledger.connect import open_warehouse
from rowcall.scaffold.template import create_project

ROWCALL = [str(Path(sys.executable).with_name("rowcall"))]
DBT = [str(Path(sys.executable).with_name("dbt"))]
PEERS = Path(sys.prefix, "peers", "bin")
"""The environment that has dlt and dagster-dbt."""
# A child's peak memory starts at that of the process that forks it, so a small one does the forking.
_WATCH = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss, usage.ru_oublock)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float = 0
    written: float = 0
    """In MB, by the process and its children. Linux counts it in blocks of 512 bytes."""

    def __str__(self) -> str:
        memory = f", {self.megabytes:,.0f} MB" if self.megabytes else ""
        return f"{self.seconds:.2f} s{memory}" + (f", {self.written:,.1f} MB written" if self.written else "")


@dataclass(frozen=True)
class Bench:
    """What every benchmark is given."""

    folder: Path
    rounds: int

    def in_turn(
        self, work: str, contenders: Mapping[str, Callable[[Path], Timing]], *, shows_writes: bool = False
    ) -> dict[str, Timing]:
        """Prints each one's median time and greatest memory, and Rowcall's time as a multiple of the others'."""
        runs: dict[str, list[Timing]] = {name: [] for name in contenders}
        for _ in range(self.rounds):
            for name, contender in contenders.items():
                with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                    runs[name].append(contender(Path(scratch)))
        results = {
            name: Timing(
                median(t.seconds for t in timings),
                max(t.megabytes for t in timings),
                max(t.written for t in timings) if shows_writes else 0,
            )
            for name, timings in runs.items()
        }
        ours, *others = results
        cells = [f"{n}: {results[n]} ({results[ours].seconds / results[n].seconds:.2f}×)" for n in others]
        print(f"| {work} | {results[ours]} | {'; '.join(cells)} |", flush=True)
        return results


def timed(command: Sequence[str | Path], cwd: Path, *, exits: int = 0, prints: str = "") -> Timing:
    done = subprocess.run([sys.executable, "-S", "-c", _WATCH, *command], cwd=cwd, capture_output=True, text=True)
    if done.returncode != exits or prints not in done.stderr:
        raise SystemExit(f"{command} failed:\n{done.stderr[-3000:]}")
    seconds, peak, blocks = done.stdout.split()
    return Timing(float(seconds), int(peak) / (1 << 20 if sys.platform == "darwin" else 1 << 10), int(blocks) / 2048)


def project_with(root: Path, name: str, source: Mapping[str, object]) -> Path:
    create_project(root, examples=False)
    settings = {"targets": {"local": {"warehouse": {"type": "duckdb"}}}, "sources": {name: source}}
    (root / "rowcall.yml").write_text(yaml.safe_dump(settings))
    return root


def value(root: Path, sql: str) -> object:
    with open_warehouse(read_project(start=root)).read() as db:
        return db.value(sql)


def expect(root: Path, sql: str, wanted: object) -> None:
    """A time counts only if the work was done."""
    if (found := value(root, sql)) != wanted:
        raise SystemExit(f"{sql} gave {found}, not {wanted}")

"""What git says of the dbt project's folder. Git need not be installed, and the folder need not be in a repository."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rowcall.dbt_project.files import DbtFolder

_ANCESTORS = 50


@dataclass(frozen=True)
class Checkout:
    folder: DbtFolder
    commit: str
    committed_at: int
    ancestors: list[str]
    """The nearest."""

    @classmethod
    def of(cls, folder: DbtFolder) -> "Checkout | None":
        """None if git does not track the project, also where it lies in another project's repository."""
        lines = _git(folder.path, "rev-list", "--timestamp", f"--max-count={_ANCESTORS}", "HEAD")
        if not (lines and _git(folder.path, "ls-files", "dbt_project.yml")):
            return None
        (time, commit), *others = map(str.split, lines.splitlines())
        return cls(folder, commit, int(time), [ancestor for _, ancestor in others])

    @property
    def is_shallow(self) -> bool:
        return _git(self.folder.path, "rev-parse", "--is-shallow-repository") == "true\n"

    def has_edits(self) -> bool:
        """Whether a file that dbt reads is not as in the commit."""
        untracked = _git(self.folder.path, "ls-files", "-z", "--others", "--exclude-standard") or ""
        return bool(self._changed("HEAD") or self._of_dbt(untracked))

    def lacks_changes_of(self, other: str) -> bool | None:
        """Whether that commit has changed a file of dbt's that this one still has as it was where the two parted.

        So a rebase, a squash and a revert lack nothing. None if this clone does not have the history to tell.
        """
        if not (base := (_git(self.folder.path, "merge-base", "HEAD", other) or "").strip()):
            return None
        return bool(self._changed(base, other) - self._changed(base, "HEAD"))

    def _changed(self, *commits: str) -> set[Path]:
        names = _git(self.folder.path, "diff", "-z", "--name-only", "--no-renames", "--relative", *commits, "--")
        return self._of_dbt(names or "")

    def _of_dbt(self, names: str) -> set[Path]:
        return set(filter(self.folder.may_read, (self.folder.path / name for name in names.split("\0") if name)))


def _git(folder: Path, *arguments: str) -> str | None:
    """None if it fails. A clone without some objects must not fetch them, which could ask for a password."""
    environment = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    with suppress(OSError):
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, check=False)
        return os.fsdecode(done.stdout) if done.returncode == 0 else None
    return None

"""Keeps a checkout that is behind from replacing what newer code has built."""

import time
from dataclasses import dataclass, replace

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError
from rowcall.dbt_project.files import DbtFolder
from rowcall.dbt_project.git import Checkout
from rowcall.dbt_project.project import DbtProject
from rowcall.ledger.code import BuiltCode, read_built_code, write_built_code
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.warehouse.interface import Session

_REMEMBERED = 100


@dataclass(frozen=True)
class Code:
    """The dbt project's files as they are now, beside those that the warehouse was last built from."""

    _db: Session
    _files: DbtFolder
    _digest: str
    _checkout: Checkout | None
    _built: BuiltCode

    @classmethod
    def of(cls, db: Session, dbt: DbtProject) -> "Code":
        return cls(db, dbt.files, dbt.files.digest(), Checkout.of(dbt.files), read_built_code(db))

    def refuse_if_older(self) -> None:
        if self._digest != self._built.digest and (why := self._why_older()):
            raise RowcallError(
                f"Nothing was built, since that would replace newer code with older: {why}. Bring this checkout up "
                "to date, or commit a `git revert`. If the older code is meant, run `rowcall build --allow-older`."
            )

    def record(self, *, is_meant: bool = False) -> None:
        """As the newest. An older commit with the same files leaves the newer on record, unless it `is_meant`."""
        built, checkout = self._built, self._checkout
        if is_new := self._digest != built.digest:
            replaced = [*built.replaced.items(), (built.digest, time.time())]
            others = [(digest, at) for digest, at in replaced if digest not in ("", self._digest)]
            built = replace(built, digest=self._digest, replaced=dict(others[-_REMEMBERED:]))
        if is_meant:
            built = BuiltCode(self._digest)
        if checkout and checkout.commit != built.commit and (is_new or not _is_earlier(checkout, built)):
            ancestors = dict.fromkeys(filter(None, [built.commit, *checkout.ancestors, *built.ancestors]))
            known = [commit for commit in ancestors if commit != checkout.commit][:_REMEMBERED]
            built = replace(built, commit=checkout.commit, committed_at=checkout.committed_at, ancestors=known)
        if built != self._built:
            write_built_code(self._db, built)

    def _why_older(self) -> str | None:
        built, checkout = self._built, self._checkout
        if checkout and built.commit and checkout.commit != built.commit:
            is_older = checkout.lacks_changes_of(built.commit)
            if is_older is None:  # A whole clone without the commit is behind. A worker's shallow one always lacks it.
                is_older = _is_earlier(checkout, built) or not checkout.is_shallow
            last, own = built.commit[:10], checkout.commit[:10]
            return f"commit {last} was built last, and this checkout, at {own}, is without it" if is_older else None
        if self._digest in built.replaced and self._files.last_touched() < built.replaced[self._digest]:
            return "other code has been built since these files were, and none of them has changed"
        return None


def _is_earlier(checkout: Checkout, built: BuiltCode) -> bool:
    return checkout.commit in built.ancestors or checkout.committed_at < built.committed_at


def allow_older_code(project: Project) -> None:
    """Has the next build take the project's files as the newest."""
    with open_warehouse(project).write() as db, db.transaction():
        Code.of(db, DbtProject.of(project)).record(is_meant=True)
        record_command(db, "build --allow-older", "Took this checkout's code as the newest.")

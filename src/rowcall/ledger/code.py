"""The ledger's record of the dbt code that was built, by which a build tells that its own is older."""

from dataclasses import dataclass, field

from msgspec import json

from rowcall.ledger.state import get_state, set_state
from rowcall.warehouse.interface import Sql

_BUILT_CODE = "built_code"


@dataclass(frozen=True)
class BuiltCode:
    digest: str = ""
    """Of the dbt folder, at the last build."""
    replaced: dict[str, float] = field(default_factory=dict)
    """The digests before it, each with the time at which another took its place. Times are in seconds since 1970."""
    commit: str | None = None
    """Of the last build that had one."""
    committed_at: int = 0
    ancestors: list[str] = field(default_factory=list)
    """Some of that commit's, for a shallow clone, which cannot tell."""


def read_built_code(db: Sql) -> BuiltCode:
    return json.decode(get_state(db, _BUILT_CODE) or "{}", type=BuiltCode)


def write_built_code(db: Sql, code: BuiltCode) -> None:
    set_state(db, _BUILT_CODE, json.encode(code).decode())

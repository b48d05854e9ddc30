"""What a kind of source must do. Every command imports the kinds, so each imports a large library only to use it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, ClassVar, Generic, TypeVar

from rowcall.config.project import AnySourceSettings, Project
from rowcall.core.attention import Attention, HasAttention
from rowcall.core.checks import CheckResult
from rowcall.core.column_types import ColumnType
from rowcall.core.errors import SettingsError
from rowcall.core.names import raw_schema
from rowcall.core.relation import Relation
from rowcall.ledger.loads import LoadReport, RefusedFile
from rowcall.ledger.tables import TableState, history_table
from rowcall.sources.proposal import Proposal
from rowcall.sources.rereading import Rereader
from rowcall.sources.unloading import Unload
from rowcall.sources.verification import VerifyReport
from rowcall.sources.watching import Inbox, Watcher
from rowcall.warehouse.interface import Loading, Session

S = TypeVar("S", bound=AnySourceSettings)
_SET_IS_FOR_FILES = "`--set` is for sources of files. Write this source's settings into rowcall.yml."


@dataclass(frozen=True)
class TableOrigin:
    """Where a raw table's rows come from, in words that hold no address and no secret."""

    source: str
    what: str
    name: str
    """A pattern of files, or a table."""
    system: str | None = None
    """What holds the table, unless it comes from files."""

    def __str__(self) -> str:
        return f"source {self.source}, {self.what} {self.name}"


@dataclass(frozen=True)
class DueLoad:
    table: Relation
    reason: str


def due_moves(moves: Mapping[Relation, Relation]) -> list[DueLoad]:
    """What is new for these tables can be told only once they are in their place."""
    return [DueLoad(new, f"it moves from {old}, and then takes what is new") for old, new in moves.items()]


def with_histories(due: list[DueLoad], keeping: Collection[Relation], behind: Collection[Relation]) -> list[DueLoad]:
    """Adds the histories of the tables that are `keeping` one, where the table is due or its history `behind`."""
    reasons = dict.fromkeys(sorted(behind), "it catches up with its table")
    reasons |= {load.table: "it follows its table" for load in due if load.table in keeping}
    return due + [DueLoad(history_table(table), reason) for table, reason in reasons.items()]


@dataclass(frozen=True)
class UnmatchedFile:
    source: str
    file: str


@dataclass(frozen=True)
class SlotStatus:
    source: str
    slot: str
    summary: str
    lag_bytes: int | None = None
    """The WAL written since the slot's position, by any table of any database."""
    retained_bytes: int | None = None
    problem: str | None = None
    retains_too_much: bool = False
    table_problems: tuple[str, ...] = ()
    """As the last sync found them."""
    left_out: tuple[str, ...] = ()
    """The tables in its schemas that `tables` does not name."""

    @property
    def attention(self) -> list[Attention]:
        alert = "wal-retained" if self.retains_too_much else ""
        own = [Attention.saying("error", "slot", self.source, self.problem, alert)] if self.problem else []
        return own + [Attention("error", "source", self.source, f"{self.source}: {p}") for p in self.table_problems]


@dataclass
class SourcesStatus(HasAttention):
    """Each kind of source adds its part."""

    items: list[Attention] = field(default_factory=list)
    refused_files: dict[tuple[str, str], list[RefusedFile]] = field(default_factory=dict)
    """By source and table."""
    unmatched_files: list[UnmatchedFile] = field(default_factory=list)
    slots: list[SlotStatus] = field(default_factory=list)


class Source(ABC, Generic[S]):
    """Class methods do the work that a project's sources of one kind share."""

    task_name: ClassVar[str] = "load"
    """What Prefect calls its load."""
    repeats_itself: ClassVar[bool] = False
    """Its watcher announces the same news again until a run has dealt with it."""
    is_verified_daily: ClassVar[bool] = False
    """The deployment `verify` takes it without being asked, since that moves few of its rows."""

    def __init__(self, project: Project, name: str, settings: S) -> None:
        self.project, self.name, self.settings = project, name, settings

    @property
    def slow_imports(self) -> list[str]:
        """The modules that its load imports late, and that are safe to import before a fork."""
        return []

    @classmethod
    def propose(cls, project: Project, name: str, url: str, credentials: str | None) -> Proposal:
        """Looks at what a url names, for `rowcall add`. It changes nothing."""
        raise SettingsError("Such a source has no url. Write it into rowcall.yml.")

    @classmethod
    def propose_with(
        cls, project: Project, name: str, url: str, credentials: str | None, given: Mapping[str, Any]
    ) -> Proposal:
        """Proposes as `propose` does, under the settings that `rowcall add --set` has given."""
        raise SettingsError(_SET_IS_FOR_FILES)

    def propose_more_with(self, given: Mapping[str, Any]) -> Proposal:
        """Proposes as `propose_more` does, under the settings that `rowcall add --set` has given."""
        raise SettingsError(_SET_IS_FOR_FILES)

    def is_at(self, url: str) -> bool:
        """Whether `rowcall add` with this url would name the place that it reads."""
        return False

    @property
    def masks_columns(self) -> bool:
        """Whether a load may exclude or hash a stored column, whose values must then leave the models too."""
        return False

    @property
    def lists_its_tables(self) -> bool:
        """False if it takes every table that it finds."""
        return True

    def propose_more(self) -> Proposal:
        """The tables at its url that it lacks, for `rowcall add`. It changes nothing."""
        raise SettingsError(f"{self.name} is loaded by another tool, so there is nothing to add to it.")

    @property
    def flow(self) -> str | None:
        """The file in `flows/` that loads it. None if Rowcall does not."""
        return None

    @property
    def scheduled_every(self) -> timedelta | None:
        """How often a schedule starts its flow, for a source that cannot be watched."""
        return None

    def load(self, paths: Collection[str] | None = None, resync: Collection[str] | None = None) -> LoadReport:
        """`paths` are an event's hint. `resync` names tables to read again; an empty collection names them all."""
        raise SettingsError(f"{self.name} is loaded by another tool.")

    def report_if_up_to_date(self) -> LoadReport | None:
        """Gives the report of a load that would change no table, or None if one must run."""
        return None if self.due_loads() else self.load()

    def plan_unload(self, files: Sequence[str]) -> AbstractContextManager[Unload]:
        """What it takes to make it as if these files had never come. It changes nothing."""
        raise SettingsError(f"{self.name} is not a source of files, so it has none to unload.")

    def accept_move(self) -> str:
        """Makes the place that its url now names the source's, and says what it did. A resync must follow."""
        raise SettingsError(f"{self.name} is loaded by another tool.")

    @abstractmethod
    def due_loads(self) -> list[DueLoad]:
        """The tables that a load would change, or that another tool has changed. It changes nothing."""

    def verify(self, *, repair: bool = False) -> VerifyReport:
        """Compares its raw tables with it, apart from what the next load would bring. Only `repair` changes them."""
        raise SettingsError(f"{self.name} is loaded by another tool, so there is nothing to compare it with.")

    def rereader(self, table: Relation, known: Mapping[str, ColumnType]) -> Rereader | None:
        """Gives a way to read the table's files again, if it comes from files. `known` are its columns."""
        return None

    def keys(self) -> dict[Relation, tuple[str, ...]]:
        """For each of its raw tables, the source's own columns that tell rows apart. Empty where none do.

        Its history tables are among them, with `_fivetran_start` last.
        """
        raise SettingsError(f"{self.name} is loaded by another tool. Name the source that Rowcall loads.")

    @classmethod
    def before_build(cls, db: Session, project: Project) -> list[Attention]:
        """Marks the tables that have changed without a load, and gives warnings."""
        return []

    @abstractmethod
    def check(self, *, has_warehouse: bool) -> Iterator[CheckResult]:
        """Tries every connection and permission that it needs, and loads nothing."""

    @classmethod
    def watch(cls, project: Project, inboxes: Mapping[str, Inbox]) -> list[Watcher]:
        """Watchers for the sources of these names, which are of this kind and switched on."""
        return []

    @property
    @abstractmethod
    def how_watched(self) -> str: ...

    @classmethod
    @abstractmethod
    def add_status(cls, db: Session, project: Project, status: SourcesStatus) -> None:
        """It is also called for a project that has no such source, since an earlier one may have left something."""

    @classmethod
    def alerts(cls, db: Loading, project: Project) -> list[Attention]:
        """That part of the status which a sweep announces."""
        return []

    @property
    def declared_tables(self) -> set[Relation]:
        """The raw tables that its settings alone tell."""
        return set()

    @property
    def declared_columns(self) -> dict[Relation, dict[str, ColumnType]]:
        """For those of the `declared_tables` whose settings list columns: these, and those that name a row's file."""
        return {}

    def may_own(self, table: Relation) -> bool:
        """Whether, by its name, a table could be one that it has not yet loaded."""
        return source_by_prefix(self.project, table.schema) == self.name

    def still_loads(self, db: Loading, table: Relation) -> bool:
        """Whether its settings still ask for a table that it has loaded."""
        return True

    @abstractmethod
    def origin(self, table: Relation, state: TableState | None) -> TableOrigin | None:
        """None unless the table is this source's. `state` is its entry in the ledger."""

    def expected_every(self, table: Relation) -> timedelta | None:
        return self.settings.expect_every

    def _table_origin(self, table: Relation, state: TableState | None, what: str, system: str) -> TableOrigin | None:
        """For a source whose tables only the ledger knows."""
        if not (state and state.source == self.name):
            return None
        is_default = table.schema.startswith(raw_schema(self.name))
        schema = table.schema.removeprefix(raw_schema(self.name)).lstrip("_") if is_default else ""
        return TableOrigin(self.name, what, f"{schema}.{table.name}" if schema else table.name, system)


def source_by_prefix(project: Project, schema: str) -> str | None:
    """`raw_crm_eu` belongs to the source `crm_eu` if there is one, and otherwise to `crm`."""
    return max((n for n in project.sources if f"{schema}_".startswith(f"{raw_schema(n)}_")), key=len, default=None)

"""A Postgres database as a source."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.checks import CheckResult, run_check
from rowcall.core.names import HISTORY_SUFFIX, snake_case
from rowcall.core.relation import Relation
from rowcall.ledger.connect import open_landing
from rowcall.ledger.loads import LoadReport
from rowcall.ledger.postgres import read_state, slot_name
from rowcall.ledger.tables import TableState
from rowcall.sources.interface import DueLoad, Source, SourcesStatus, TableOrigin
from rowcall.sources.proposal import Proposal
from rowcall.sources.verification import VerifyReport
from rowcall.sources.watching import Inbox, Watcher
from rowcall.warehouse.interface import Loading, Session


class Postgres(Source[PostgresSource]):
    task_name = "sync tables"
    repeats_itself = True
    is_verified_daily = True

    @property
    def slow_imports(self) -> list[str]:
        return ["rowcall.sources.postgres.sync"]

    @classmethod
    def propose(cls, project: Project, name: str, url: str, credentials: str | None) -> Proposal:
        from rowcall.sources.postgres.propose import propose_postgres

        return propose_postgres(name, url)

    def is_at(self, url: str) -> bool:
        return self.settings.url is not None and url == self.settings.url.get_secret_value()

    @property
    def masks_columns(self) -> bool:
        return any(table.masked for table in self.settings.tables.values())

    @property
    def lists_its_tables(self) -> bool:
        return bool(self.settings.tables)

    def propose_more(self) -> Proposal:
        from rowcall.sources.postgres.propose import propose_more

        return propose_more(self.name, self.settings)

    @property
    def flow(self) -> str:
        return "sync_postgres"

    def load(self, paths: Collection[str] | None = None, resync: Collection[str] | None = None) -> LoadReport:
        from rowcall.sources.postgres.sync import sync_source

        return sync_source(self.project, self.name, resync=resync)

    def accept_move(self) -> str:
        from rowcall.sources.postgres.removal import accept_move

        return accept_move(self.project, self.name)

    def due_loads(self) -> list[DueLoad]:
        from rowcall.sources.postgres.due import due_loads

        return due_loads(self.project, self.name)

    def verify(self, *, repair: bool = False) -> VerifyReport:
        from rowcall.sources.postgres.verify import verify_source

        return verify_source(self.project, self.name, repair=repair)

    def keys(self) -> dict[Relation, tuple[str, ...]]:
        from rowcall.sources.postgres.verify import read_keys

        return read_keys(self.name, self.settings)

    def check(self, *, has_warehouse: bool) -> Iterator[CheckResult]:
        yield run_check(self.name, lambda: (self._problems(has_warehouse), ""))

    def _problems(self, has_warehouse: bool) -> list[str]:
        from rowcall.sources.postgres.prerequisites import check_source

        if not has_warehouse:
            return check_source(self.settings)
        with open_landing(self.project).read() as db:
            slot, synced = slot_name(db, self.name), read_state(db, self.name)
        return check_source(self.settings, slot, self.name, synced)

    @classmethod
    def watch(cls, project: Project, inboxes: Mapping[str, Inbox]) -> list[Watcher]:
        from rowcall.sources.postgres.poll import SlotWatcher

        return [SlotWatcher(project, name, inbox) for name, inbox in inboxes.items()]

    @property
    def how_watched(self) -> str:
        return "its replication slot"

    @classmethod
    def add_status(cls, db: Session, project: Project, status: SourcesStatus) -> None:
        from rowcall.sources.postgres.status import slot_statuses

        for slot in slot_statuses(db.landing, project):
            status.slots.append(slot)
            status.items += slot.attention

    @classmethod
    def alerts(cls, db: Loading, project: Project) -> list[Attention]:
        from rowcall.sources.postgres.status import slot_statuses

        return [item for slot in slot_statuses(db, project) for item in slot.attention]

    def may_own(self, table: Relation) -> bool:
        """A schema that is named may hold other tools' tables too."""
        settings = self.settings
        if settings.schema_name is None:
            return super().may_own(table)
        name = table.name.removesuffix(HISTORY_SUFFIX)
        names = {snake_case(given.rpartition(".")[2]) for given in settings.tables} or {name}
        schemas = {settings.raw_schema(self.name, schema) for schema in settings.all_schemas}
        return table.schema in schemas and name in names

    def still_loads(self, db: Loading, table: Relation) -> bool:
        """A table that Postgres has dropped is no longer asked for either."""
        state = read_state(db, self.name)
        raw = replace(table, name=table.name.removesuffix(HISTORY_SUFFIX))
        if not (synced := state.tables.get(raw) or state.loading.get(raw)):
            return table == raw
        is_asked_for = table == raw or bool(self.settings.table(synced.schema, synced.name).history)
        return is_asked_for and bool(synced.types) and self.settings.selects(synced.schema, synced.name)

    def origin(self, table: Relation, state: TableState | None) -> TableOrigin | None:
        return self._table_origin(table, state, "Postgres table", "Postgres")

    def expected_every(self, table: Relation) -> timedelta | None:
        if table.name.endswith(HISTORY_SUFFIX):
            return None
        named = (
            own for given, own in self.settings.tables.items() if snake_case(given.rpartition(".")[2]) == table.name
        )
        return next((own.expect_every for own in named), None) or self.settings.expect_every

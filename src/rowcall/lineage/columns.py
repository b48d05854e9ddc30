"""Traces a column back through the models to raw columns, from the SQL that the last build kept."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.relation import Relation
from rowcall.enrich.table import stored_shape
from rowcall.ledger.audit import ModelEntry
from rowcall.ledger.tables import TableState, read_tables
from rowcall.lineage.models import Models
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.tree import definitions, stored_columns
from rowcall.sources.kinds import origin_of
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class Trace:
    table: str
    """A model's name, or schema.table."""
    column: str
    note: str | None = None
    """At an end, where the values come from; on the way, what happens to them outside dbt."""
    parents: tuple["Trace", ...] = ()

    def ends(self) -> list["Trace"]:
        return list(dict.fromkeys(end for parent in self.parents for end in parent.ends())) or [self]


class Lineage:
    def __init__(self, db: Session, project: Project) -> None:
        self.db, self.project, self.models = db, project, Models(db, project)

    def of(self, name: str) -> list[Trace]:
        """`name` is MODEL or MODEL.COLUMN, with or without a schema in front."""
        known = {model.name.lower(): model for model in self.models.entries.values() if model.kind != "source"}
        if not known:
            raise RowcallError("Nothing has been built yet. Run `rowcall build` first.")
        parts = name.lower().split(".")
        if len(parts) > 1 and parts[1] in known and (parts[0] not in known or len(parts) > 2):
            del parts[0]
        if not (model := known.get(parts[0])):
            close = get_close_matches(parts[0], known)
            raise SettingsError(f"The last build knew no model {parts[0]}.{f' Is it {close[0]}?' if close else ''}")
        try:
            columns = list(self.db.columns(model.table)) if model.table else self._outputs(model)
        except Unreadable as error:
            raise RowcallError(f"{model.name} cannot be traced: {error}. {error.quoted}".strip()) from None
        if not columns:
            raise RowcallError(f"{model.name} has not been built yet. `rowcall status` says what it waits for.")
        if (wanted := ".".join(parts[1:])) and wanted not in columns:
            raise SettingsError(f"{model.name} has no column {wanted}. Its columns: {', '.join(columns)}.")
        return [self._of_model(model, column, ()) for column in ([wanted] if wanted else columns)]

    def _outputs(self, model: ModelEntry) -> list[str]:
        return [name.lower() for name in self.models.query(model).named_selects]

    def step(self, model: ModelEntry, column: str) -> tuple[str | None, list[tuple[Relation, str]]]:
        """Gives the columns that a model's column is made from, after a note that says why if there are none."""
        if model.kind == "seed":
            return "a dbt seed", []
        try:
            query = self.models.query(model)
        except Unreadable as error:
            return f"not traced: {error}{error.quoted and f'. {error.quoted}'}", []
        name = next((name for name in query.named_selects if name.lower() == column), None)
        if name is None:
            return "added by the snapshot" if model.kind == "snapshot" else "not traced: its SQL does not name it", []
        found = dict.fromkeys(
            c for select, meaning in definitions(query, name) for c in stored_columns(meaning, select)
        )
        parents = [(table, parent) for table, parent in found if table != model.table]
        return None if parents else "made here, from no column", parents

    def _of_model(self, model: ModelEntry, column: str, path: tuple[str, ...]) -> Trace:
        note, parents = self.step(model, column)
        return Trace(model.name, column, note, tuple(self._of_table(*each, (*path, model.name)) for each in parents))

    def _of_table(self, table: Relation, column: str, path: tuple[str, ...]) -> Trace:
        if (model := self.models.stored.get(table)) and model.name not in path:
            return self._of_model(model, column, path)
        if not self.models.is_enriched(table) or str(table) in path:
            origin = origin_of(self.project, table, self._raw_tables.get(table))
            return Trace(str(table), column, str(origin) if origin else "not loaded by Rowcall")
        shape, path = stored_shape(self.db, self.project, table.name), (*path, str(table))
        used = [column] if column in shape.identity else shape.columns
        parents = tuple(self._of_table(source, name, path) for source in self.models.inputs(table) for name in used)
        return Trace(str(table), column, None if column in shape.identity else "a language model's answer", parents)

    @cached_property
    def _raw_tables(self) -> dict[Relation, TableState]:
        return read_tables(self.db)

"""The models and enrichments as the last build ran them: the query of each, and the tables that it reads."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

from rowcall.config.project import Project
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.dbt_project.observations import Undeclared
from rowcall.enrich.table import stored_shape
from rowcall.ledger.audit import ModelEntry, read_models
from rowcall.ledger.observations import read_undeclared
from rowcall.ledger.publications import read_addresses
from rowcall.lineage.reading import Unreadable, parse, resolve
from rowcall.lineage.written import number_clauses
from rowcall.warehouse.interface import Session

_ANSWER = "answer"
"""Stands for the language model in the query of an enriched table."""


@dataclass
class Models:
    db: Session
    project: Project
    raw_tables: Mapping[Relation, Collection[str]] = field(default_factory=dict)
    """Those that are followed, each with the columns that it is taken to have, also if they were dropped."""
    _queries: dict[str, exp.Query] = field(default_factory=dict)
    _named: dict[Relation, tuple[set[Relation], set[Relation]]] = field(default_factory=dict)

    @cached_property
    def entries(self) -> Mapping[str, ModelEntry]:
        """Models, seeds, snapshots and sources, by their ids."""
        return read_models(self.db)

    @cached_property
    def undeclared(self) -> Mapping[str, Undeclared]:
        return read_undeclared(self.db)

    @cached_property
    def stored(self) -> dict[Relation, ModelEntry]:
        """The models, seeds and snapshots, by their working copies."""
        return {model.table: model for model in self.entries.values() if model.table and model.kind != "source"}

    @cached_property
    def homes(self) -> dict[Relation, Relation]:
        """Each working copy, enriched table and followed raw table, by every name under which a model can read it."""
        tables = (*self.raw_tables, *self.stored, *(Relation(ENRICHED, name) for name in self.project.enrichments))
        published = {at: Relation.parse(e.working_copy) for at, e in read_addresses(self.db).items() if e.working_copy}
        return {table: table for table in tables} | published

    def is_stateful(self, model: ModelEntry) -> bool:
        reads_itself = self.undeclared.get(model.node_id, Undeclared()).reads_itself
        return reads_itself or model.materialized not in ("table", "view", "external")

    def is_enriched(self, table: Relation) -> bool:
        return table.schema == ENRICHED and table.name in self.project.enrichments

    def query(self, of: ModelEntry | Relation) -> exp.Query:
        """The resolved query of a model, or of its working copy, or of an enriched table. It raises Unreadable."""
        model = self.stored.get(of, of) if isinstance(of, Relation) else of
        if not (sql := model.sql_text if isinstance(model, ModelEntry) else self._enrichment_sql(model)):
            raise Unreadable("no SQL of it has been built")
        if sql not in self._queries:
            self._queries[sql] = resolve(number_clauses(parse(sql, self.db.dialect)), self.db, self._columns)
        return self._queries[sql]

    def inputs(self, table: Relation) -> set[Relation]:
        """The tables that a working copy or an enriched table is made from."""
        if model := self.stored.get(table):
            seen = (read.relation for read in self.undeclared.get(model.node_id, Undeclared()).reads)
            return {
                *self._parents(model),
                *self.undeclared_inputs(table),
                *(self.homes.get(each, each) for each in seen),
            }
        given = self.project.enrichments[table.name].input if self.is_enriched(table) else ""
        if "." in given:
            return {Relation(*given.lower().split("."))}
        return {copy for copy, model in self.stored.items() if model.name == given}

    def undeclared_inputs(self, table: Relation) -> set[Relation]:
        """Those that a model names outright, without `ref()` or `source()`."""
        exactly, vaguely = self.named_by(table)
        return (exactly | vaguely) - {table, *self._parents(self.stored[table])}

    def named_by(self, table: Relation) -> tuple[set[Relation], set[Relation]]:
        """The tables that a model's SQL names in full; and those that it may mean, by a bare name or in a text."""
        if table not in self._named:
            full, unclear = _names_in(self.stored[table].sql_text or "", self.db.dialect)
            self._named[table] = (
                {home for name, home in self.homes.items() if (name.schema, name.name) in full},
                {home for name, home in self.homes.items() if name.name in unclear} - {table},
            )
        return self._named[table]

    def _parents(self, model: ModelEntry) -> Iterator[Relation]:
        for parent in (self.entries[id] for id in model.parent_ids if id in self.entries):
            yield from [parent.table] if parent.table else self._parents(parent)

    def _columns(self, table: Relation) -> list[str]:
        return list(dict.fromkeys([*self.db.columns(table), *self.raw_tables.get(table, ())]))

    def _enrichment_sql(self, table: Relation) -> str | None:
        db, shape = self.db, stored_shape(self.db, self.project, table.name)
        given, own = ", ".join(map(db.quote, shape.columns)), shape.identity
        answers = [f"{_ANSWER}({given}) as {db.quote(name)}" for name in db.columns(table) if name not in own]
        return next(
            (
                f"select {', '.join([*map(db.quote, own), *answers])} from {db.name(each)}"
                for each in self.inputs(table)
            ),
            None,
        )


def _names_in(sql: str, dialect: str) -> tuple[set[tuple[str, str]], set[str]]:
    """Gives the tables that have a schema, and the words that may name others."""
    try:
        tree = parse(sql, dialect)
    except Unreadable:
        full, unclear = set(), sql
    else:
        tables, ctes = list(tree.find_all(exp.Table)), {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
        full = {(table.db.lower(), table.name.lower()) for table in tables if table.db}
        unclear = " ".join(t.this.sql() for t in tables if t.this and not t.db and t.name.lower() not in ctes)
    return full, set(re.findall(r"\w+", unclear.lower()))

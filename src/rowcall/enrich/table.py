"""The table `enriched.<name>`: each distinct input that has an answer. It is only ever a copy of the cache."""

from rowcall.config.project import Project
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.enrich.task import input_columns, tasks_of
from rowcall.ledger.inputs import Input
from rowcall.ledger.state import tick
from rowcall.ledger.tables import claim, mark_changed
from rowcall.warehouse.interface import Session


def shape_enriched_tables(db: Session, project: Project) -> None:
    """Gives each table its columns, so that models can read it before anything was asked. Runs DDL."""
    for name, enrichment in project.enrichments.items():
        table, inputs = Relation(ENRICHED, name), input_columns(enrichment)
        wanted = [*inputs, *(task.column for task in tasks_of(enrichment, project.llm))]
        stored = db.columns(table)
        claim(db, f"enrichment {name}", table, exists=bool(stored))
        if list(stored) == wanted:
            continue
        mark_changed(db, table, tick(db))
        if not stored:
            definitions = ", ".join(f"{db.quote(column)} {db.type_sql('text')}" for column in wanted)
            db.ddl(f"create schema if not exists {db.schema_name(table)}")
            db.ddl(f"create table {db.name(table)} ({definitions})")
            continue
        # Adding a language keeps the others in use.
        select = ", ".join(
            f"{db.cast(db.quote(c) if c in stored else 'null', 'text')} as {db.quote(c)}" for c in wanted
        )
        keeps_rows = list(stored)[: len(inputs)] == inputs and any(c in stored for c in wanted[len(inputs) :])
        db.rebuild(table, f"select distinct {select} from {db.name(table)} where {keeps_rows}")


def refresh_table(db: Session, project: Project, name: str, input: Input) -> bool:
    """Whether it changed."""
    enrichment, table = project.enrichments[name], Relation(ENRICHED, name)
    tasks = [task.id for task in tasks_of(enrichment, project.llm)]
    wanted, parameters = input.with_answers(len(input_columns(enrichment)), tasks)
    stored = f"select * from {db.name(table)}"
    difference = f"({wanted} except {stored}) union all ({stored} except {wanted})"
    if not db.value(f"select count(*) from ({difference}) as difference", parameters * 2):
        return False
    with db.transaction():
        db.execute(f"delete from {db.name(table)}")
        db.execute(f"insert into {db.name(table)} {wanted}", parameters)
        mark_changed(db, table, tick(db))
    return True

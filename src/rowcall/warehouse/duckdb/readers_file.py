"""Keeps a DuckDB file of what is published, for BI tools and notebooks to hold open.

It has tables of its own, so it needs nothing beside it. A spare generation is brought up to date, by the changes alone
where a table is large, and then takes the current one's place.
"""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from rowcall.core import progress
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.duckdb import changes, version_store
from rowcall.warehouse.duckdb.dialect import literal
from rowcall.warehouse.duckdb.files import wal_of
from rowcall.warehouse.duckdb.generations import Generation, Generations
from rowcall.warehouse.duckdb.publish import Definition, create, read_definition, rows_alone
from rowcall.warehouse.duckdb.sql import DuckDBSql
from rowcall.warehouse.duckdb.statements import tokenize
from rowcall.warehouse.interface import CatalogEntry, Published, WarehouseError

_ALIAS = "rowcall_readers"
_SPARE_FROM_BYTES = 4 << 20
"""A smaller file is written anew as fast as it is patched."""
_SMALL_BLOCK_BYTES = 64 << 10
"""Each table takes at least a block, by default of 256 KB. A large one is written more slowly in smaller blocks."""
_GENERATORS = ("range", "generate_series", "unnest", "json_each", "json_tree")
_WITHHELD = "withheld"


def update(db: DuckDBSql, generations: Generations, published: Sequence[Published], *, anew: bool) -> list[str]:
    """With `anew`, no earlier file is used or left. It then gives the programs that still have one open."""
    published = [each for each in published if not each.address.database]
    has = (current := generations.current()) and current.contents()
    if has == _contents(published, has or {}) and not anew:
        return []
    if generations.is_name_taken():
        raise RowcallError(f"The readers' file would replace {generations.link}. Move that away, or delete it.")
    progress.say(f"Writing {generations.link.name}")
    earlier = generations.all() if anew else []
    try:
        generation = None if anew else _spare(generations, published)
        if not generation or (copied := _write_spare(db, generation, published)) is None:
            is_continued = current and not anew and _last_passed(current, published)
            generation = generations.copy(current) if current and is_continued else generations.new()
            copied = _write(db, generation, published)
        shutil.copymode(generations.warehouse, generation.file)
        if (anew or not has) and generation.file.stat().st_size >= _SPARE_FROM_BYTES:
            generations.copy(generation)
        generations.switch_to(generation)
        holders = [program for each in earlier if (program := each.holder())]
        for each in earlier:
            each.delete()
        # Or the next change, however small, would pay for the spare's copy.
        if copied and (spare := _spare(generations, published)):
            _write_spare(db, spare, published)
    except (OSError, WarehouseError) as error:
        what = f"{generations.link} could not be brought up to date, and the next build tries again: "
        why, detail = (error.strerror, error) if isinstance(error, OSError) else (error, error.detail)
        raise RowcallError(f"{what}{why}", f"{what}{detail}") from None
    finally:
        generations.tidy()
    return holders


def _contents(published: Sequence[Published], has: Mapping[str, str]) -> dict[str, str]:
    """What a file that `has` those is to have. The version is named too, since its rows may come in another order."""
    return {
        str(each.address): has.get(str(each.address), _WITHHELD)
        if each.is_unchecked
        else f"{each.checksum} {digest(each.definition)} {each.rows}"
        for each in published
    }


def _last_passed(generation: Generation, published: Sequence[Published]) -> dict[str, str]:
    """What it has of the views whose rows cannot be read from the warehouse now."""
    unchecked = {str(each.address) for each in published if each.is_unchecked}
    return {address: held for address, held in (generation.contents() or {}).items() if address in unchecked}


def _spare(generations: Generations, published: Sequence[Published]) -> Generation | None:
    """None also if it lacks rows that only the current generation has."""
    spare, current = generations.spare(), generations.current()
    is_behind = spare and current and not _last_passed(current, published).items() <= (spare.contents() or {}).items()
    return None if is_behind else spare


def _write_spare(db: DuckDBSql, spare: Generation, published: Sequence[Published]) -> list[Published] | None:
    """None if it cannot be used, as when this very process has it open."""
    try:
        return _write(db, spare, published)
    except (WarehouseDamaged, WarehouseError):
        db.value("select 1")  # It raises if damage in the spare has ended the session.
        return None


def _write(db: DuckDBSql, generation: Generation, published: Sequence[Published]) -> list[Published]:
    """Gives the large, growing tables that it had to copy whole."""
    wanted = _contents(published, has := generation.contents() or {})
    generation.unseal()
    with _attached(db, generation):
        db.keep_order()
        attached = _AttachedFile(db, {each.address for each in published}, db.catalog([_ALIAS]))
        gone = [Relation.parse(address) for address in has.keys() - wanted.keys()]
        for address in gone:
            attached.drop(address)
        for each in published:
            if (held := has.get(str(each.address), "")) != wanted[str(each.address)]:
                checksum, _, rest = held.partition(" ")
                attached.put(each, checksum if rest.startswith(digest(each.definition)) else None)
        for schema in {address.schema for address in gone} - {each.address.schema for each in published} - {"main"}:
            db.execute(f"drop schema {db.schema_name(Relation(schema, '', _ALIAS))}")
    if wal_of(generation.file).exists():
        raise WarehouseError("Its checkpoint failed. Is the disk full?")
    generation.seal(wanted)
    return attached.copied


@contextmanager
def _attached(db: DuckDBSql, generation: Generation) -> Iterator[None]:
    options = "" if generation.file.exists() or _has_a_large_table(db) else f", block_size {_SMALL_BLOCK_BYTES}"
    db.ddl(f"attach {literal(generation.file)} as {_ALIAS} (type duckdb{options})")
    try:
        yield
    except BaseException:
        with suppress(RowcallError):
            db.execute(f"detach {_ALIAS}")
        raise
    db.execute(f"detach {_ALIAS}")


def _has_a_large_table(db: DuckDBSql) -> bool:
    largest = db.value("select max(estimated_size) from duckdb_tables() where database_name = current_database()")
    return bool(largest >= changes.FEWEST_ROWS)


class _AttachedFile:
    """Changes the generation that is attached. It needs no transaction: only a finished one is sealed."""

    def __init__(self, db: DuckDBSql, addresses: set[Relation], catalog: dict[Relation, CatalogEntry]) -> None:
        self._db, self._addresses, self._catalog = db, addresses, catalog
        self.copied: list[Published] = []

    def drop(self, address: Relation) -> None:
        if entry := self._catalog.pop(target := replace(address, database=_ALIAS), None):
            self._db.execute(f"drop {'view' if entry.is_view else 'table'} {self._db.name(target)}")

    def put(self, published: Published, checksum: str | None) -> None:
        """`checksum` is that of the rows that it has there, if its definition is the same."""
        db, address, target = self._db, published.address, replace(published.address, database=_ALIAS)
        definition = read_definition(address, published.definition)
        if published.rows:
            has_log = version_store.has_log(published.rows, self._catalog)
            if not (checksum and has_log and version_store.patch(db, target, checksum, published.rows)):
                self.drop(address)
                create(db, target, published.rows, rows_alone(definition))
                if published.grows and db.value(f"select count(*) from {db.name(target)}") >= changes.FEWEST_ROWS:
                    self.copied.append(published)
            return
        try:
            if self._put_view(address, definition):
                return
            if published.is_unchecked:
                self._put_error(address, "has rows that no check has passed yet. `rowcall status` says why.")
            elif not self._patch_from_view(target, address):
                self.drop(address)
                create(db, target, address, rows_alone(definition))
        except WarehouseError:
            if self._can_be_read(address):
                raise
            # It fails the warehouse's readers too, and must not keep all else from these.
            self._put_error(address, "cannot be read in the warehouse. Query it there to see why.")

    def _put_error(self, address: Relation, why: str) -> None:
        db, target, message = self._db, replace(address, database=_ALIAS), literal(f"{address} {why}")
        self.drop(address)
        db.execute(f"create schema if not exists {db.schema_name(target)}")
        db.execute(f"create view {db.name(target)} as select 1 where error({message})")

    def _put_view(self, address: Relation, definition: Definition) -> bool:
        """False if its query does not work here."""
        if not (definition.body and self._reads_only_addresses(address, definition.body)):
            return False
        self.drop(address)
        with suppress(WarehouseError):  # What it names outright may not be here yet.
            create(self._db, replace(address, database=_ALIAS), None, definition)
            return True
        return False

    def _can_be_read(self, address: Relation) -> bool:
        with suppress(WarehouseError):
            return bool(self._db.checksum(self._db.name(address)))
        return False

    def _patch_from_view(self, target: Relation, view: Relation) -> bool:
        """No log is kept of a view's rows, so the two are compared."""
        db, entry = self._db, self._catalog.get(target)
        old, new = db.name(target), db.name(view)
        if not entry or entry.is_view or (count := db.value(f"select count(*) from {old}")) < changes.FEWEST_ROWS:
            return False
        with changes.Comparison(db, old, new) as comparison:
            found = comparison.is_possible() and comparison.in_full(count * changes.LARGEST_SHARE)
            is_patched = bool(found and changes.apply_changes(db, old, found, comparison.columns))
        return is_patched and db.checksum(old) == db.checksum(new)

    def _reads_only_addresses(self, view: Relation, body: str) -> bool:
        """Whether its query works in the readers' file: it reads no source, file, macro, type or other database."""
        query = _query_of(body)
        tree = json.loads(self._db.value("select json_serialize_sql(?, skip_empty := true)", [query]))
        nodes = list(_nodes(tree))
        ctes = {each["key"].lower() for node in nodes for each in node.get("cte_map", {}).get("map", ())}
        for node in nodes:
            if node.get("type") == "BASE_TABLE":
                schema, name = node.get("schema_name", "").lower(), node["table_name"].lower()
                is_known = Relation(schema or view.schema, name) in self._addresses or (not schema and name in ctes)
                if node.get("catalog_name") or not is_known:
                    return False
            elif node.get("type") == "TABLE_FUNCTION" and node["function"].get("function_name") not in _GENERATORS:
                return False
        return not tree["error"] and not any(name in query.lower() for name in self._own_names)

    @cached_property
    def _own_names(self) -> list[str]:
        """Of the macros, types and sequences that the warehouse or the session defines."""
        kinds = {"function": "not internal", "type": "not internal", "sequence": "true"}
        query = " union ".join(f"select lower({k}_name) from duckdb_{k}s() where {test}" for k, test in kinds.items())
        return [name for (name,) in self._db.rows(query)]


def _query_of(body: str) -> str:
    """A view's body may begin with the names of its columns."""
    return body[next(token.end for token in tokenize(body) if token.text == "AS") :]


def _nodes(tree: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)

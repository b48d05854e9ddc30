"""Stands in for a Databricks SQL warehouse. Sail runs queries and DML, on real Delta tables.

Sail has no catalogs, clones, grants, policies or ALTER, so they are imitated here as Databricks documents them. A
replacement or a clone is one overwrite by delta-rs. Policies are recorded, and hide nothing.
"""

import json
import re
import threading
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from tests.databricks.stand_in.unity import Table, Unity, texts

_PART = r"(?:`(?:[^`]|``)+`|\w+)"
_NAME = rf"({_PART}(?:\.{_PART})*)"
_TEXT = r"'(?:[^'\\]|\\.)*'"
_COMMENTS = re.compile(rf"({_TEXT}|`[^`]*`)|--[^\n]*|/\*.*?\*/", re.DOTALL)
_NAMES = re.compile(rf"{_TEXT}|(\b(?:from|join|into|table|update|overwrite)\s+)?({_PART}(?:\.{_PART})+)", re.IGNORECASE)
_HISTORY = re.compile(rf"\(describe history {_NAME} limit 1\)")
_RULES = []


def on(pattern):
    """The method answers the statements that match."""
    return lambda method: _RULES.append((re.compile(pattern.replace(" ", r"\s+"), re.I | re.S), method)) or method


class Warehouse:
    def __init__(self, engine, folder):
        self.engine, self.folder, self.unity = engine, Path(folder), Unity()
        self.statements, self.before = [], lambda sql: None
        """A test may set `before`, which is called ahead of each statement."""
        self._lock = threading.RLock()

    def run(self, statement, catalog, values=()):
        self.statements.append(statement)
        sql = _COMMENTS.sub(lambda found: found[1] or " ", statement).strip().removesuffix(";").strip()
        self.before(sql)
        with self._lock:
            self.catalog = catalog
            for pattern, method in _RULES:
                if match := pattern.fullmatch(sql):
                    answer = method(self, *match.groups())
                    return texts("result") if answer is None else answer
            if re.search(r"information_schema`?\.", sql):
                return self.unity.read(sql, values)
            return self.engine.run(self.for_sail(_HISTORY.sub(self._last_commit, sql)), values)

    def file(self, path):
        (file := self.folder / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        return file

    def key(self, name, size=3):
        parts = [part.strip("`").replace("``", "`").lower() for part in re.findall(_PART, name)]
        return (self.catalog, *parts)[-size:]

    def table(self, name):
        if (key := self.key(name)) not in self.unity.tables:
            raise LookupError(f"[TABLE_OR_VIEW_NOT_FOUND] The table or view {name} cannot be found.")
        return self.unity.tables[key]

    def for_sail(self, sql):
        """There a catalog's schema is `<catalog>__<schema>`."""

        def renamed(found):
            start, parts = found[1] or "", re.findall(_PART, found[2] or "")
            plain = [part.strip("`").lower() for part in parts]
            if len(parts) > 2 and plain[0] in self.unity.catalogs:
                return f"{start}`{plain[0]}__{plain[1]}`.{'.'.join(parts[2:])}"
            if start and plain[0] == "parquet":
                return f"{start}parquet.`{self.file(parts[1].strip('`'))}`"
            if start and (self.catalog, plain[0]) in self.unity.schemas:
                return f"{start}`{self.catalog}__{plain[0]}`.{parts[1]}"
            return found[0]

        return _NAMES.sub(renamed, sql)

    def _last_commit(self, found):
        [commit] = DeltaTable(self.table(found[1]).path).history(1)
        return f"(select {commit['version']}L as version, timestamp_millis({commit['timestamp']}) as timestamp)"

    def _sail(self, sql):
        return self.engine.run(self.for_sail(sql))

    def _enter(self, name, table):
        key = self.key(name)
        if key[:2] not in self.unity.schemas:
            raise LookupError(f"[SCHEMA_NOT_FOUND] The schema of {name} cannot be found.")
        own = "`{}__{}`.`{}`".format(*key)
        if table.query:
            self.engine.run(f"create or replace view {own} as {self.for_sail(table.query)}")
        else:
            self.engine.run(f"drop table if exists {own}")
            self.engine.run(f"create table {own} using delta location '{table.path}'")
        table.columns, table.altered = self.engine.types(f"select * from {own}"), datetime.now(UTC)
        self.unity.tables[key] = table

    def _overwrite(self, name, query):
        rows = self._sail(query)
        rows = rows.cast(pa.schema(field.with_nullable(True) for field in rows.schema))
        table = self.unity.tables.get(self.key(name)) or Table("MANAGED", str(self.folder / uuid4().hex))
        if table.query:
            raise ValueError(f"[EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE] {name} is a view.")
        write_deltalake(table.path, rows, mode="overwrite", schema_mode="overwrite")
        self._enter(name, table)

    def _require_free(self, name):
        if self.key(name) in self.unity.tables:
            raise ValueError(f"[TABLE_OR_VIEW_ALREADY_EXISTS] {name} exists.")

    @on(rf"create catalog {_NAME}")
    def create_catalog(self, name):
        self.unity.catalogs.add(*self.key(name, 1))

    @on(rf"drop catalog {_NAME} cascade")
    def drop_catalog(self, name):
        for catalog, schema in [key for key in self.unity.schemas if key[:1] == self.key(name, 1)]:
            self.drop_schema(f"`{catalog}`.`{schema}`")
        self.unity.catalogs.remove(*self.key(name, 1))

    @on(rf"create schema (?:if not exists )?{_NAME}")
    def create_schema(self, name):
        if (key := self.key(name, 2))[0] not in self.unity.catalogs:
            raise LookupError(f"[NO_SUCH_CATALOG_EXCEPTION] Catalog '{key[0]}' was not found.")
        self.engine.run("create schema if not exists `{}__{}`".format(*key))
        self.unity.schemas.add(key)

    @on(rf"drop schema (?:if exists )?{_NAME}(?: cascade)?")
    def drop_schema(self, name):
        for key in [key for key in self.unity.tables if key[:2] == self.key(name, 2)]:
            self.drop("view" if self.unity.tables[key].query else "table", ".".join(f"`{part}`" for part in key))
        self.unity.schemas.discard(self.key(name, 2))

    @on(rf"show schemas in {_NAME}(?: like '(.*)')?")
    def show_schemas(self, name, like):
        own = (key[1:] for key in self.unity.schemas if key[:1] == self.key(name, 1))
        return texts("databaseName", (row for row in own if like in (None, row[0])))

    @on("show system functions")
    def show_functions(self):
        return self.engine.run("show functions")

    @on(rf"create table {_NAME} using delta location '(.*)'")
    def register(self, name, path):
        self._require_free(name)
        self._enter(name, Table("EXTERNAL", path))

    @on(rf"msck repair table {_NAME} sync metadata")
    def sync(self, name):
        self._enter(name, self.table(name))

    @on(rf"create or replace table {_NAME} deep clone {_NAME}")
    def clone(self, name, origin):
        old = self.unity.tables.get(self.key(name))
        if self.table(origin).query or self.table(origin).policies or (old and old.policies):
            raise ValueError("[ROW_COLUMN_ACCESS.TABLE_CLONE_SOURCE_NOT_SUPPORTED] It cannot be cloned.")
        self._overwrite(name, f"select * from {origin}")
        self.table(name).comments = {column: text for column, text in self.table(origin).comments.items() if column}

    @on(rf"create table {_NAME} like {_NAME}")
    def create_like(self, name, origin):
        self._require_free(name)
        self._overwrite(name, f"select * from {origin} where false")

    @on(rf"create (or replace )?table {_NAME}(?: using delta)?(?: comment ({_TEXT}))? as\b(.*)")
    def create_as(self, may_replace, name, comment, query):
        if not may_replace:
            self._require_free(name)
        self._overwrite(name, query)
        self.table(name).comments = {"": _value(comment)} if comment else {}

    @on(rf"create (?:or replace )?table {_NAME}\s*\((.*)\)\s*using delta")
    def create_empty(self, name, columns):
        self._overwrite(name, f"select {_nulls(columns)} where false")

    @on(rf"alter table {_NAME} add columns?\s*\((.*)\)")
    def add_columns(self, name, columns):
        self._overwrite(name, f"select *, {_nulls(columns)} from {name}")

    @on(rf"create (or replace )?view (if not exists )?{_NAME} as\b(.*)")
    def create_view(self, may_replace, may_exist, name, query):
        """A view that is replaced loses its grants."""
        if not (may_replace or may_exist) or (self.key(name) in self.unity.tables and self.table(name).path):
            self._require_free(name)
        self._enter(name, Table("VIEW", query=query.strip()))

    @on(rf"alter view {_NAME} as\b(.*)")
    def alter_view(self, name, query):
        (view := self.table(name)).query = query.strip()
        self._enter(name, view)

    @on(rf"drop (table|view) if exists {_NAME}")
    def drop(self, kind, name):
        if "." not in name:
            self.engine.spark.catalog.dropTempView(name.strip("`"))
        elif table := self.unity.tables.get(key := self.key(name)):
            if bool(table.query) != (kind.lower() == "view"):
                raise ValueError(f"[WRONG_COMMAND_FOR_OBJECT_TYPE] {name} is no {kind}.")
            self.engine.run("drop {} `{}__{}`.`{}`".format(kind, *key))
            del self.unity.tables[key]

    @on(rf"insert into table {_NAME} as target replace on (\(.*?\)) (\(select.*\)) as temp")
    def replace_on(self, name, condition, rows):
        kept = f"select * from {name} as target left anti join {rows} as temp on {condition}"
        self._overwrite(name, f"{kept} union all select * from {rows} as temp")

    @on(rf"delete from {_NAME}( as \w+)? where (.*\bselect\b.*)")
    def delete(self, name, alias, condition):
        self._overwrite(name, f"select * from {name} except all select * from {name}{alias or ''} where {condition}")

    @on(r"(update .*\bselect\b.*)")
    def update(self, sql):
        return self.engine.run(self.engine.with_lists(self.for_sail(sql)))

    @on(rf"(?:reorg table {_PART}\S* apply \(purge\)|create volume if not exists \S+)")
    def change_no_row(self):
        pass

    @on(r"(put|remove) (?:'__input_stream__' into )?'(/Volumes/[\w/.]+)'(?: overwrite)?")
    def transfer(self, operation, path):
        return texts("operation presignedUrl headers localFile", [(operation.upper(), path, "{}", "__input_stream__")])

    @on("describe query (.*)")
    def describe_query(self, query):
        return texts("col_name data_type comment", ((*each, None) for each in self.engine.types(self.for_sail(query))))

    @on(rf"describe table extended {_NAME} as json")
    def describe_as_json(self, name):
        types = self.engine.types(self.for_sail(f"select * from {name}"))
        return texts("json_metadata", [(json.dumps({"columns": [_in_json(*each) for each in types]}),)])

    @on(rf"describe (?:table )?(?:extended )?{_NAME}")
    def describe(self, name):
        return self.describe_query(f"select * from {name}")

    @on(rf"show tblproperties {_PART}\S*")
    def show_properties(self):
        return texts("key value")

    @on(rf"show grants on (?:table )?{_NAME}")
    def show_grants(self, name):
        rows = ((*grant, "TABLE", ".".join(self.key(name))) for grant in self.table(name).grants)
        return texts("Principal ActionType ObjectType ObjectKey", rows)

    @on(rf"(grant|revoke) (\w+(?: \w+)??) on (?:table )?{_NAME} (?:to|from) {_NAME}")
    def grant(self, verb, privilege, name, principal):
        grants = self.table(name).grants
        (grants.add if verb.lower() == "grant" else grants.discard)((principal.strip("`"), privilege.upper()))

    @on(rf"comment on (table|column) {_NAME} is ({_TEXT})")
    def comment(self, kind, name, text):
        name, _, column = name.rpartition(".") if kind.lower() == "column" else (name, "", "")
        self.table(name).comments[column.strip("`")] = _value(text)

    @on(rf"alter (?:table|view) {_NAME}(?: alter column {_NAME})? set tags\s*\((.*)\)")
    def tag(self, name, column, pairs):
        found = list(map(_value, re.findall(_TEXT, pairs)))
        self.table(name).tags |= {((column or "").strip("`"), k): v for k, v in zip(*[iter(found)] * 2, strict=True)}

    @on(
        rf"alter table {_NAME}(?: alter column {_NAME})? set (?:row filter|mask) {_NAME}"
        r"(?: (?:on|using columns) \((.*)\))?"
    )
    def protect(self, name, column, function, columns):
        self.table(name).policies[(column or "").strip("`")] = ".".join(self.key(function)), columns


def _value(literal):
    return re.sub(r"\\(.)", r"\1", literal[1:-1])


def _nulls(columns):
    pairs = (column.strip().split(None, 1) for column in re.split(r",(?![^(<]*[)>])", columns))
    return ", ".join(f"cast(null as {kind}) as {name}" for name, kind in pairs)


def _in_json(name, kind):
    if size := re.fullmatch(r"decimal\((\d+),(\d+)\)", kind):
        return {"name": name, "type": {"name": "decimal", "precision": int(size[1]), "scale": int(size[2])}}
    return {"name": name, "type": {"name": kind}}

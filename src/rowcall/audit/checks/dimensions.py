"""unreachable_dimension: a `dim_` model that no `fct_` or `fact_` model can join, directly or through another."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from rowcall.audit.names import KEY_ENDING, singular
from rowcall.audit.wording import how_to_allow
from rowcall.core.names import folded_name
from rowcall.core.relation import Relation
from rowcall.dbt_project.declared import Declared
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.findings import Finding
from rowcall.warehouse.interface import Session

_DIMENSION = re.compile(r"^dim_|_dim$")
_FACT = re.compile(r"^(fct|fact)_|_(fct|facts?)$")
_TIMES = ("date", "timestamp")


@dataclass(frozen=True)
class Stars:
    db: Session
    graph: Graph
    declared: Mapping[str, Declared]
    columns: Callable[[Relation], Mapping[str, str]]
    """With their types."""

    def unreachable(self, is_built: Callable[[Node], bool]) -> Iterator[Finding]:
        models = [node for node in self.graph.nodes.values() if node.kind == "model" and node.relation]
        facts = [node for node in models if _FACT.search(node.name)]
        pending = [node for node in models if _DIMENSION.search(node.name) and is_built(node)]
        hubs = [fact for fact in facts if is_built(fact)]
        while hubs and pending:
            # Names are tried first, with the nearest tables first, so that a sound star costs a query a dimension.
            hubs = [
                d for d in pending if self._joins(d, hubs, self._like_named) or self._joins(d, hubs, self._unclaimed)
            ]
            pending = [dimension for dimension in pending if dimension not in hubs]
        for dimension in pending:
            own = [fact for fact in facts if self._are_akin(fact, dimension)]
            if own and all(map(is_built, own)):
                summary = f"No fact can join it: none has values of {' or '.join(self._keys(dimension))}."
                advice = "Add its key to a fact, or name that column in a relationships test."
                advice = f"{advice} {how_to_allow('unreachable_dimension', dimension, self.declared[dimension.id])}"
                yield Finding(dimension.id, "unreachable_dimension", dimension.name, summary, advice)

    def _are_akin(self, one: Node, other: Node) -> bool:
        schemas = [{table.partition(".")[0] for table in self.graph.source_tables(n.id)} for n in (one, other)]
        return one.pipeline == other.pipeline or bool(schemas[0] & schemas[1])

    def _columns(self, node: Node) -> Mapping[str, str]:
        assert node.relation
        return self.columns(node.relation)

    def _keys(self, dimension: Node) -> list[str]:
        """A dimension with history has a key for the version and one for the member. A fact may use either."""
        columns, entity = self._columns(dimension), singular(_DIMENSION.sub("", dimension.name))
        tested = [folded_name(part) for key in self.declared[dimension.id].keys for part in key.columns]
        own = [c for c in columns if KEY_ENDING.search(c) and singular(KEY_ENDING.sub("", c)) in ("", entity)]
        days = [c for c, kind in columns.items() if kind == "date" and entity in ("date", "day", "calendar", "time")]
        return [column for column in dict.fromkeys([*tested, *own, *days]) if column in columns] or list(columns)[:1]

    def _joins(self, dimension: Node, hubs: list[Node], match: Callable[[Node, str, Node, str], bool]) -> bool:
        if any(hub.id in self.declared[dimension.id].references for hub in hubs):
            return True
        nearest = sorted(hubs, key=lambda hub: hub.pipeline != dimension.pipeline)
        keys = self._keys(dimension)
        return any(
            match(dimension, key, hub, column) for hub in nearest for key in keys for column in self._columns(hub)
        )

    def _like_named(self, dimension: Node, key: str, hub: Node, column: str) -> bool:
        if self._columns(dimension)[key].startswith(_TIMES):
            return self._columns(hub)[column].startswith(_TIMES) and self._are_akin(hub, dimension)
        entity = singular(_DIMENSION.sub("", dimension.name))
        name = key if KEY_ENDING.sub("", key) else f"{entity}_{key}"
        if not f"_{column}".endswith((f"_{name}", f"_{entity}")):
            return False
        matches, _ = self._tests(dimension, key, hub, column)
        return self._any(matches) or (self._are_akin(hub, dimension) and self._is_empty(dimension, hub))

    def _unclaimed(self, dimension: Node, key: str, hub: Node, column: str) -> bool:
        """A column with a name of its own, such as `assignee_id`, whose values are all keys of the dimension."""
        kind, stem = self._columns(hub)[column], singular(KEY_ENDING.sub("", column))
        is_like_a_key = kind == self._columns(dimension)[key] and (kind == "text" or KEY_ENDING.search(column))
        tables = (singular(node.name) for node in self.graph.nodes.values() if not node.is_test)
        is_claimed = not stem or any(re.search(rf"(^|[_.]){re.escape(stem)}$", table) for table in tables)
        if not is_like_a_key or is_claimed or not self._are_akin(hub, dimension):
            return False
        matches, misses = self._tests(dimension, key, hub, column)
        return self._any(matches) and not self._any(misses)

    def _tests(self, dimension: Node, key: str, hub: Node, column: str) -> tuple[str, str]:
        """The hub's rows that find a member, and those that have a value and find none."""
        db = self.db
        assert dimension.relation and hub.relation
        sides = f"hub.{db.quote(column)}", f"members.{db.quote(key)}"
        is_same = self._columns(hub)[column] == self._columns(dimension)[key]
        left, right = sides if is_same else (db.cast(side, "text") for side in sides)
        joined = (
            f"{db.name(hub.relation)} as hub left join {db.name(dimension.relation)} as members on {left} = {right}"
        )
        return f"{joined} where {right} is not null", f"{joined} where {right} is null and {left} is not null"

    def _is_empty(self, *nodes: Node) -> bool:
        return not all(self._any(self.db.name(node.relation)) for node in nodes if node.relation)

    def _any(self, rows: str) -> bool:
        return bool(self.db.rows(f"select 1 from {rows} limit 1"))

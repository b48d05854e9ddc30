"""The dbt project as a graph: where each node is built and published, and what each test vouches for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Literal, TypeVar

from rowcall.core.digest import digest
from rowcall.core.relation import Relation

QUOTED = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`'
_WORD = rf"{QUOTED}|[A-Za-z_][\w$]*"
NAME = rf"(?:{_WORD})(?:\.(?:{_WORD}))*"
"""A pattern for a name as dbt writes it."""
T = TypeVar("T")
TESTS = ("test", "unit_test")
STORED = ("seed", "snapshot", "model")

Promotion = Literal["copy", "view", "dbt"]
"""How a node reaches its address: its rows as a table; as a view of other addresses; or built there by dbt."""


NodeStatus = Literal["passed", "warned", "failed", "due"]


@dataclass(frozen=True)
class SnapshotSettings:
    is_dated_by_its_runs: bool
    """Its strategy is `check`, with no `updated_at`."""
    updated_at: str | None
    check_cols: tuple[str, ...] | None
    """The columns in which a change makes a new version. None stands for all."""
    valid_to_current: str | None
    meta_columns: tuple[tuple[str, str], ...]
    """dbt's usual name for each of its own columns, and the name that the column has."""
    asks_to_be_transient: bool


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    kind: str
    parents: tuple[str, ...]
    layer: str = ""
    code: str = ""
    """A hash of all that decides its rows."""
    declarations: str = ""
    """A hash of its contract and its comments, where dbt writes those to the warehouse."""
    home: Relation | None = None
    """Where plain dbt puts it."""
    sql_name: str = ""
    """The same as dbt writes it. For a source, that can be any SQL that gives rows."""
    relation: Relation | None = None
    """Where Rowcall builds it and its children read it: its working copy."""
    addresses: tuple[Relation, ...] = ()
    """Where readers find it, once its checks have passed. None in a working layer."""
    promotion: Promotion = "copy"
    ungated: str | None = None
    """Why readers can see rows of it that no check has seen."""
    materialized: str | None = None
    pipeline: str | None = None
    is_published_alone: bool = False
    attached_to: str | None = None
    unique_key: tuple[str, ...] = ()
    refresh_on_edit: bool = False
    can_be_refreshed: bool = True
    snapshot: SnapshotSettings | None = None
    rebuild_every: timedelta | None = None
    rebuild_reason: str = ""
    context: str = ""
    """A hash of what else its Jinja may read, such as the whole project through `graph`."""
    may_take_several_builds: bool = False
    """Whether it stays due until a build leaves its rows as they were."""
    reads_variables: bool = False
    compute: str | None = None
    """What its statements run on, if not on the target's own, such as its `snowflake_warehouse`."""
    event_time: str | None = None
    batch_size: str | None = None
    """Set for a microbatch model."""
    reads_itself: bool = False
    """Whether it is a table whose SQL was seen to read its own last rows."""
    is_log: bool = False
    """Whether a hook of the run was seen to write to it."""
    is_observed: bool = False
    """Whether it is a source that no YAML declares, and that a node was seen to read."""
    consulted: frozenset[str] = frozenset()
    """Those of its observed parents that only its Jinja or its hooks read."""

    @property
    def definition(self) -> str:
        """A hash of its code and its declarations, which its versions record."""
        return digest(self.code, self.declarations)

    @property
    def is_test(self) -> bool:
        return self.kind in TESTS

    @property
    def is_named(self) -> bool:
        """Whether it is a table or a view. A source may also be a file, or any SQL that gives rows."""
        return bool(re.fullmatch(NAME, self.sql_name))

    @property
    def runs(self) -> bool:
        return self.kind != "source" and self.materialized != "ephemeral"

    @property
    def address(self) -> Relation | None:
        return self.addresses[0] if self.addresses else None

    @property
    def is_stateful(self) -> bool:
        """Whether a build goes on from its stored rows. A materialization of the user's own may."""
        is_made_anew = self.materialized in ("seed", "table", "view", "ephemeral") and not self.reads_itself
        return self.kind in STORED and not is_made_anew and self.promotion == "copy" and not self.ungated


class Graph:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = {node.id: node for node in nodes}
        """Parents before their children."""
        self.children: dict[str, list[str]] = defaultdict(list)
        for node in self.nodes.values():
            for parent in node.parents:
                self.children[parent].append(node.id)

    @cached_property
    def built(self) -> dict[Relation, Node]:
        """The models, seeds and snapshots, by their working copies."""
        return {node.relation: node for node in self.nodes.values() if node.relation and node.kind != "source"}

    @property
    def published(self) -> list[Node]:
        """The nodes that have an address."""
        return [node for node in self.nodes.values() if node.addresses]

    @cached_property
    def addresses(self) -> dict[Relation, Node]:
        return {address: node for node in self.published for address in node.addresses}

    @property
    def databases(self) -> set[str]:
        """Other than the target's own."""
        return {node.home.database for node in self.nodes.values() if node.home} - {""}

    def note_self_reads(self, ids: Iterable[str]) -> None:
        """Has these tables count as stateful from now on."""
        self.nodes |= {id: replace(self.nodes[id], reads_itself=True) for id in ids}
        for cached in ("built", "addresses"):
            vars(self).pop(cached, None)

    def upstream(self, ids: Iterable[str]) -> set[str]:
        """These nodes and all their ancestors."""
        return reach(ids, lambda id: self.nodes[id].parents)

    def declared_parents(self, id: str) -> list[str]:
        return [parent for parent in self.nodes[id].parents if not self.nodes[parent].is_observed]

    def declared_upstream(self, id: str) -> set[str]:
        """The node, and the ancestors that dbt knows of."""
        return reach([id], self.declared_parents)

    def downstream(self, ids: Iterable[str]) -> set[str]:
        """These nodes and all their descendants."""
        return reach(ids, lambda id: self.children[id])

    def inputs(self, node: Node) -> list[Node]:
        """The relations that its SQL reads, also through ephemeral models and sources that stand for a node."""

        def is_passage(parent: Node) -> bool:
            return parent.materialized == "ephemeral" or (parent.kind == "source" and bool(parent.parents))

        def queried(reader: Node) -> list[str]:
            return [id for id in reader.parents if id not in reader.consulted]

        ids = reach(queried(node), lambda id: queried(self.nodes[id]) if is_passage(self.nodes[id]) else ())
        return [parent for id in sorted(ids) if (parent := self.nodes[id]).relation and not is_passage(parent)]

    def shown_by(self, node: Node) -> str | None:
        """For a node whose address reads other addresses, as a view does: the ids of their nodes, with commas."""
        return ",".join(parent.id for parent in self.inputs(node)) if node.promotion != "copy" else None

    def code_with_ancestors(self, id: str, codes: Mapping[str, str | None] | None = None) -> str:
        """`codes` take the place of those of some nodes."""
        return digest(sorted((codes or {}).get(up) or self.nodes[up].code for up in self.declared_upstream(id)))

    def built_code(self, node: Node) -> str:
        """A hash of the code whose mark its stored rows bear. For an incremental model, that is also what it reads."""
        return self.code_with_ancestors(node.id) if node.materialized == "incremental" else node.code

    def source_tables(self, id: str) -> list[str]:
        """What a node rests on, as schema.table."""
        return sorted({str(self.nodes[up].home) for up in self.upstream([id]) if self.nodes[up].kind == "source"})

    def subjects(self, test: Node) -> set[str]:
        """What a failure of the test is blamed on: the model that declares it, or else its latest parents."""
        if test.attached_to in self.nodes:
            return {test.attached_to}
        parents = self.declared_parents(test.id)
        return set(parents) - self.upstream(p for id in parents for p in self.nodes[id].parents)

    def pipelines(self) -> dict[str, list[Node]]:
        """What each pipeline publishes."""
        members = defaultdict(list)
        for node in self.nodes.values():
            if node.pipeline and node.addresses:
                members[node.pipeline].append(node)
        return dict(sorted(members.items()))

    def units(self) -> list[list[Node]]:
        """The sets of nodes that are published all at once or not at all."""
        units = []
        for members in self.pipelines().values():
            units += [[node] for node in members if node.is_published_alone]
            units.append([node for node in members if not node.is_published_alone])
        return [unit for unit in units if unit]


def reach(ids: Iterable[T], step: Callable[[T], Iterable[T]]) -> set[T]:
    """These ids, and all that `step` leads to from them."""
    found, frontier = set(), list(ids)
    while frontier:
        if (id := frontier.pop()) not in found:
            found.add(id)
            frontier += step(id)
    return found

"""What a node really read and wrote when it last ran, beyond what dbt declares of it."""

from dataclasses import dataclass, field

from rowcall.core.relation import Relation

CATALOG = "information_schema"


@dataclass
class Observation:
    """A working copy goes by its model's own name here, which is where plain dbt builds it."""

    queried: set[Relation] = field(default_factory=set)
    """What its compiled SQL reads."""
    consulted: set[Relation] = field(default_factory=set)
    """What its Jinja and its hooks read."""
    looked_up: set[Relation] = field(default_factory=set)
    """What it asked dbt's adapter about. These need not exist."""
    catalogs: set[str] = field(default_factory=set)
    """The databases whose catalog it read. The target's own has an empty name."""
    calls: set[str] = field(default_factory=set)
    """The functions that it calls and that may be the user's own."""
    written: set[Relation] = field(default_factory=set)
    views: set[Relation] = field(default_factory=set)
    """Those of `written` that it created as views."""
    reads_itself: bool = False
    unobservable: str | None = None
    """Why it may read more than this."""


@dataclass(frozen=True)
class Read:
    """A relation that a node reads without `ref()` or `source()`."""

    relation: Relation
    sql: str
    """What follows FROM to read it, or to read the catalog for which it stands."""
    is_queried: bool
    """Whether the node's compiled SQL reads it, and not only its Jinja or its hooks."""


@dataclass(frozen=True)
class Undeclared:
    """What the ledger keeps of an observation. A node for which all is as declared has none."""

    code: str = ""
    """The node's code when it was observed."""
    reads: tuple[Read, ...] = ()
    views: tuple[Relation, ...] = ()
    writes: tuple[Relation, ...] = ()
    """Kept only for a hook of the run."""
    reads_itself: bool = False
    unobservable: str | None = None

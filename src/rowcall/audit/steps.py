"""A model as steps, one for each SELECT, and each step's joins. A step knows the filters that its rows must pass."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from rowcall.lineage.tree import (
    EPHEMERAL,
    aliases,
    branches,
    conjuncts,
    driving_tables,
    free_columns,
    label,
    push_down,
    sources,
    spans_rows,
)

Key = tuple[exp.Expr, ...]


@dataclass(frozen=True, eq=False)
class Step:
    select: exp.Select
    filters: tuple[exp.Expr, ...]
    """Its own WHERE, and those of later steps as far as they can be put in its terms."""
    is_driving: bool
    """Whether its rows become the model's rows, and are not just looked up."""
    keys: tuple[Key, ...]
    """The model's tested keys, where they can be put in its terms and it does not group rows."""
    name: str
    """Of its CTE, if it is one."""

    @cached_property
    def sources(self) -> dict[str, exp.Expr]:
        return sources(self.select)

    @cached_property
    def joins(self) -> list["Join"]:
        return [Join(self, index, node) for index, node in enumerate(self.select.args.get("joins") or [])]

    @property
    def has_other_joins(self) -> bool:
        """Whether the whole model has more than one."""
        return len(list(self.select.root().find_all(exp.Join))) > 1

    def rows(self, joins: Sequence[exp.Join], filters: Iterable[exp.Expr] = ()) -> exp.Select:
        """Its first table with these joins and filters, and no columns yet."""
        query = exp.Select(from_=self.select.args["from_"].copy(), joins=[join.copy() for join in joins])
        return query.where(*(condition.copy() for condition in filters), copy=False)

    def rows_before(self, count: int) -> exp.Select:
        """After so many joins, with the filters that can be applied by then."""
        known = set(list(self.sources)[: count + 1])
        return self.rows([j.node for j in self.joins[:count]], (f for f in self.filters if aliases(f) <= known))


@dataclass(frozen=True, eq=False)
class Join:
    step: Step
    index: int
    node: exp.Join

    @property
    def alias(self) -> str:
        return str(self.node.this.alias_or_name)

    @property
    def earlier(self) -> set[str]:
        return set(list(self.step.sources)[: self.index + 1])

    @cached_property
    def is_plain(self) -> bool:
        """A table joined on a condition: no semi, anti, as-of or lateral join."""
        right = self.node.this
        is_table = isinstance(right, exp.Table | exp.Subquery | exp.Values) and not aliases(right)
        return is_table and self.node.kind not in ("SEMI", "ANTI") and self.node.method in ("", "NATURAL")

    @property
    def on(self) -> list[exp.Expr]:
        return conjuncts(self.node.args.get("on"))

    @cached_property
    def links(self) -> list[exp.Expr]:
        """The conditions that span both sides. `from a, b` has them in its WHERE."""
        given = self.on or conjuncts(self.step.select.args.get("where"))
        return [c for c in given if self.alias in (used := aliases(c)) and set() < used - {self.alias} <= self.earlier]

    def left_columns(self, links: Iterable[exp.Expr]) -> list[exp.Column]:
        return list(dict.fromkeys(c.copy() for link in links for c in free_columns(link) if c.table != self.alias))

    def matched(self, rows: exp.Select, conditions: Iterable[exp.Expr], right: exp.Expr | None = None) -> exp.Select:
        """`rows` with an inner join to the right side."""
        on = exp.and_(exp.true(), *conditions)
        return rows.join(exp.Join(this=(right or self.node.this).copy(), on=on))


def steps_of(query: exp.Query, keys: Iterable[Key], own_cte: str | None = None) -> Iterator[Step]:
    """`keys` are over the columns of a table `model`. The CTEs of other ephemeral models are left to those."""
    whole = exp.Subquery(this=query, alias=exp.TableAlias(this=exp.to_identifier("model")))
    yield from _steps(whole, (), True, tuple(keys), own_cte)


def _steps(
    source: exp.Expr, filters: Sequence[exp.Expr], is_driving: bool, keys: Sequence[Key], own_cte: str | None
) -> Iterator[Step]:
    cte = source.meta.get("cte") or ""
    if cte.startswith(EPHEMERAL) and cte != own_cte:
        return
    selects = branches(source)
    # Branches that read one table share out its rows, so that what one drops another may keep.
    readers = Counter(table for select in selects for table in driving_tables(select))
    for select in selects:
        if not select.args.get("from_") or select.args.get("with_"):
            continue
        pushed = [found for condition in filters if (found := push_down(condition, source, select))]
        having = select.args.get("having")
        pushed += [condition for condition in conjuncts(having and having.this) if not spans_rows(condition)]
        pushed_keys = [[push_down(part, source, select) for part in key] for key in keys]
        is_grouped = select.args.get("group") or select.args.get("qualify")
        step = Step(
            select,
            (*conjuncts(select.args.get("where")), *(part for found in pushed for part in conjuncts(found))),
            is_driving
            and all(readers[table] == 1 for table in driving_tables(select))
            and not any(join.side == "RIGHT" for join in select.args.get("joins") or []),
            () if is_grouped else tuple(tuple(filter(None, key)) for key in pushed_keys if all(key)),
            label(source) if cte and cte != own_cte else "",
        )
        yield step
        for index, (alias, inner) in enumerate(step.sources.items()):
            if not aliases(inner):
                own = [condition for condition in step.filters if aliases(condition) == {alias}]
                own += [c for join in step.joins if not join.node.side for c in join.on if aliases(c) == {alias}]
                yield from _steps(inner, own, step.is_driving and not index, () if index else step.keys, own_cte)

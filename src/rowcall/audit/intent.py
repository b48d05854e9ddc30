"""Tells an inner join that looks each row up from one that chooses rows. SQL writes both alike.

A lookup follows a foreign key: `orders join customers`. A join that chooses goes against one, as `orders join refunds`
does, or follows none. Tests and names say which way a key points; where they do not, the rows give a weaker sign.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from sqlglot import exp

from rowcall.audit.keys import Equality, Side, is_tested_key, refers_to, side_of
from rowcall.audit.names import is_table_of, thing_of
from rowcall.audit.probe import Probe
from rowcall.audit.steps import Join
from rowcall.lineage.tree import aliases, free_columns, has_filter, spans_rows, trace, unfiltered

Intent: TypeAlias = Literal["looks up", "may look up", "unknown", "chooses"]
"""`may look up` has a lookup's shape and no other sign of one."""

_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE)
_IDENTIFIER = re.compile(r"._(id|key|sk)$")
_VALIDITY = re.compile(r"valid|effective|_fivetran_(start|end)")


@dataclass(frozen=True)
class Purpose:
    probe: Probe
    join: Join

    @cached_property
    def links(self) -> list[exp.Expr]:
        """The conditions that can look a row up: equalities, and intervals around a value of the row.

        `a.at > b.at` alone is a filter, and so is a comparison with an aggregate, such as `a.at = latest.at`.
        """
        equalities = [link for link in self._conditions if not _is_range(link) and link.find(exp.EQ, exp.NullSafeEQ)]
        return [link for link in self._conditions if link in equalities or link in self._intervals]

    @cached_property
    def key(self) -> list[exp.Expr]:
        """Those of the links that name the partner. The others then only say which partners will do."""
        links = [equality.link for equality in self.foreign_keys]
        if not links or links == self.links or self._right_repeats(self.foreign_keys):
            return self.links
        return [link for link in self.links if link in links or (link in self._intervals and self._is_history)]

    @cached_property
    def foreign_keys(self) -> list[Equality]:
        return [e for e in self._equalities if refers_to(self.probe, e.left, e.right)]

    def intent(self, rows: exp.Select) -> Intent:
        """`rows` are those that reach the join."""
        ranges = [link for link in self._conditions if _is_range(link) and link not in self.links]
        overlaps = len(ranges) > 1 or any(link.find(exp.Between) for link in ranges)
        if self.foreign_keys and not overlaps:
            return "looks up"
        if overlaps or self._is_one_to_many(rows):
            return "chooses"
        equalities = self._equalities
        children = [e.right for e in equalities if refers_to(self.probe, e.right, e.left)]
        if any(map(self._has_own_identity, children)):
            return "chooses"
        repeats = bool(equalities) and not self._intervals and self._right_repeats(equalities)
        is_left_key = bool(children) or (len(equalities) == 1 and self._is_key(equalities[0].left, rows))
        are_siblings = any(map(self._is_of_a_third_table, equalities))
        if self._intervals and equalities and self._is_history and not is_left_key and self._is_read:
            return "may look up"
        if equalities and not (repeats or is_left_key or are_siblings or self._intervals) and self._is_read:
            is_keyed = any(is_tested_key(self.probe, e.right) and _is_identifier(e.right) for e in equalities)
            return "looks up" if is_keyed else "may look up"
        return "chooses" if has_filter(self.join.node.this) or (repeats and are_siblings) else "unknown"

    @cached_property
    def _conditions(self) -> list[exp.Expr]:
        def is_about_aggregate(link: exp.Expr) -> bool:
            traced = (part for column in self._right_columns(link) for part in trace(column, self.join.step.select))
            # An interval's end is often the start of the next version, which a window gives.
            return any(spans_rows(part) and not part.find(exp.Lead, exp.Lag) for part in traced)

        return [link for link in self.join.links if not isinstance(link, exp.Not) and not is_about_aggregate(link)]

    @cached_property
    def _intervals(self) -> list[exp.Expr]:
        """Bounds on both sides of one value of the left. Two intervals that overlap have none."""
        bounds: dict[frozenset[exp.Column], list[exp.Expr]] = defaultdict(list)
        for link in filter(_is_range, self._conditions):
            between = link.find(exp.Between)
            if not between or self.join.alias not in aliases(between.this):
                bounds[frozenset(self.join.left_columns([link]))] += [link, link] if between else [link]
        return [link for links in bounds.values() if len(links) > 1 for link in links]

    @cached_property
    def _equalities(self) -> list[Equality]:
        found, select = [], self.join.step.select
        for link in self.links:
            left, right = self.join.left_columns([link]), self._right_columns(link)
            if isinstance(link, exp.EQ | exp.NullSafeEQ) and len(left) == len(right) == 1:
                found.append(Equality(link, *(side_of(self.probe, column, select) for column in (*left, *right))))
        return found

    def _right_columns(self, link: exp.Expr) -> list[exp.Column]:
        return list(dict.fromkeys(column for column in free_columns(link) if column.table == self.join.alias))

    @cached_property
    def _is_history(self) -> bool:
        """The right side has a version of each member for each time."""
        columns = [column for link in self._intervals for column in self._right_columns(link)]
        parts = [part for column in columns for part in trace(column, self.join.step.select)]
        return any(_VALIDITY.search(column.name.lower()) for part in parts for column in part.find_all(exp.Column))

    @property
    def _is_read(self) -> bool:
        """A join that gives the model no column looks nothing up."""
        select = self.join.step.select
        return any(self.join.alias in aliases(part) for part in (*select.selects, *self._later_joins))

    @property
    def _later_joins(self) -> list[exp.Expr]:
        return [link for later in self.join.step.joins[self.join.index + 1 :] for link in later.links]

    def _right_repeats(self, equalities: list[Equality]) -> bool:
        join = self.join
        own = [condition for condition in (*join.on, *join.step.filters) if aliases(condition) == {join.alias}]
        key = [equality.right.column for equality in equalities]
        return self.probe.repeats(_with_values(exp.Select().from_(join.node.this.copy()).where(*own), key), key)

    def _is_one_to_many(self, rows: exp.Select) -> bool:
        """Then the model's rows are those of the right side, and a customer who has no order is no loss."""
        probe, join = self.probe, self.join
        keys = join.left_columns(self.links)
        if probe.repeats(_with_values(rows, keys), keys):
            return False
        if any(join.alias in aliases(part) for key in join.step.keys for part in key):
            return True
        matched = join.matched(rows, self.links, unfiltered(join.node.this))
        return not (probe.has_repeated_key and join.step.keys) and probe.repeats(matched, keys)

    def _is_key(self, left: Side, rows: exp.Select) -> bool:
        """Whether the column tells the left's own rows apart, so that the join is one to one."""
        is_first = any(next(iter(self.probe.columns_of(o.node)), None) == o.column for o in left.origins)
        may_be = is_first or is_tested_key(self.probe, left)
        return left.is_own_key or (may_be and not self.probe.repeats(rows, [left.column]))

    def _has_own_identity(self, right: Side) -> bool:
        """Refunds are things of their own. An order's totals or details may be meant to be there for every order."""
        if any(select.args.get("group") for select in self.join.node.this.find_all(exp.Select)):
            return False
        return any(
            not (thing := thing_of(column)) or (thing != column and is_table_of(origin.node.name, thing))
            for origin in right.origins[:1]
            for column in self.probe.columns_of(origin.node)
        )

    def _is_of_a_third_table(self, equality: Equality) -> bool:
        """As `order_id` is, between order lines and refunds."""
        if len(self._equalities) > 1 and not _is_identifier(equality.right):
            return False
        things = {thing_of(name) for name in equality.left.names | equality.right.names if thing_of(name) != name}
        return any(is_table_of(node.name, thing) for node in self.probe.stored.values() for thing in things)


def _is_range(link: exp.Expr) -> bool:
    return link.find(exp.Between, *_ORDERINGS) is not None


def _is_identifier(side: Side) -> bool:
    return any(_IDENTIFIER.search(name) for name in side.names)


def _with_values(rows: exp.Select, columns: list[exp.Column]) -> exp.Select:
    return rows.where(*(column.is_(exp.null()).not_() for column in columns))

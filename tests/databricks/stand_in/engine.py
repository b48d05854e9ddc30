"""Runs Spark SQL on Sail. What Databricks takes and Sail does not is first rewritten to what means the same."""

import os
import re
from contextlib import contextmanager

import sqlglot
from sqlglot import exp

_LACKING = re.compile(r"\bqualify\b|\*\s*except\s*\((?!\s*select)", re.IGNORECASE)


@contextmanager
def sail():
    os.environ.setdefault("RUST_LOG", "error")
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    server = SparkConnectServer(ip="127.0.0.1")
    server.start(background=True)
    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    spark.conf.set("spark.sql.ansi.enabled", "true")
    try:
        yield Engine(spark)
    finally:
        spark.stop()
        server.stop()


class Engine:
    def __init__(self, spark):
        self.spark = spark

    def run(self, sql, values=()):
        sql = self.plain(sql)
        try:
            return self.spark.sql(sql, list(values) or None).toArrow()
        except Exception as error:
            if "InSubquery" not in str(error):
                raise
        return self.spark.sql(self.with_lists(sql), list(values) or None).toArrow()

    def types(self, query):
        return [(field.name, field.dataType.simpleString()) for field in self.spark.sql(self.plain(query)).schema]

    def plain(self, sql):
        """Without QUALIFY and `* EXCEPT`."""
        if not _LACKING.search(sql):
            return sql
        tree = sqlglot.parse_one(sql, "databricks")
        for select in reversed(list(tree.find_all(exp.Select))):
            for star in (
                each for each in list(select.selects) if isinstance(each, exp.Star) and any(each.args.values())
            ):
                self._spell_out(star, select)
            if qualify := select.args.get("qualify"):
                self._filter_outside(select, qualify.pop().this)
        return tree.sql("databricks")

    def _names(self, select):
        query, outer = select.copy(), select.parent
        while outer:  # It may read the CTEs around it.
            with_ = outer if isinstance(outer, exp.With) else outer.args.get("with_")
            if with_ and (before := _ctes_before(with_, select)):
                query = exp.select("*").from_(query.subquery("inner_query"))
                query.set("with_", exp.With(expressions=before))
            outer = outer.parent.parent if isinstance(outer, exp.With) else outer.parent
        return [name for name, _ in self.types(query.sql("databricks"))]

    def _spell_out(self, star, select):
        given, left_out = list(select.selects), {column.name for column in star.args.pop("except_")}
        select.set("expressions", [exp.Star()])
        columns = [exp.column(name, quoted=True) for name in self._names(select) if name not in left_out]
        select.set("expressions", [each for one in given for each in (columns if one is star else [one])])

    def _filter_outside(self, select, condition):
        names, inner = self._names(select), select.copy()
        for key in ("order", "limit", "distinct"):
            inner.set(key, None)
        inner.append("expressions", exp.alias_(exp.paren(condition), "is_qualified"))
        outer = exp.select(*(exp.column(name, quoted=True) for name in names)).from_(inner.subquery("qualified"))
        select.args = {key: select.args.get(key) for key in ("order", "limit", "distinct")}
        for key, value in outer.where("is_qualified").args.items():
            select.set(key, value)

    def with_lists(self, sql):
        """With the values of each `IN (subquery)` in its place."""
        tree = sqlglot.parse_one(sql, "databricks")
        for among in reversed([each for each in tree.find_all(exp.In) if each.args.get("query")]):
            [values] = self.run(among.args["query"].this.sql("databricks")).columns
            listed = exp.In(this=among.this, expressions=[exp.convert(value) for value in values.to_pylist()])
            among.replace(listed if len(values) else exp.false())
        return tree.sql("databricks")


def _ctes_before(with_, select):
    found = []
    for cte in with_.expressions:
        if any(node is select for node in cte.find_all(exp.Select)):
            break
        found.append(cte.copy())
    return found

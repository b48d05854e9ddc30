"""The one MERGE that gives a table the rows of another, and touches only those that differ."""

from rowcall.warehouse.dialect import Columns, Dialect


def merge_differences(db: Dialect, table: str, rows: str, columns: Columns) -> str:
    """Where equal rows differ in number, all of them are deleted and the new ones inserted. It is safe to repeat.

    If rows were only added, the commit only adds files, which a streaming reader takes in its stride.
    """
    digest, names = db.row_digest(columns), [db.identifier(name) for name in columns]
    both = f"select {digest} as digest, 1 as old, 0 as new from {table} union all select {digest}, 0, 1 from {rows}"
    changed = (
        f"(select digest as rowcall_digest, sum(old) as rowcall_old from ({both}) as sides"
        " group by digest having sum(old) <> sum(new)) as rowcall_changed"
    )
    values = [f"rowcall_{place}" for place in range(len(names))]
    source = (
        f"select false as rowcall_goes, rowcall_digest, {', '.join(map('{} as {}'.format, names, values))}"
        f" from {rows} inner join {changed} on rowcall_digest = {digest}"
        f" union all select true, rowcall_digest, {', '.join(['null'] * len(names))}"
        f" from {changed} where rowcall_old > 0"
    )
    return (
        f"merge into {table} using ({source}) as rowcall_source on rowcall_goes and rowcall_digest = {digest}"
        " when matched then delete"
        f" when not matched and not rowcall_goes then insert ({', '.join(names)}) values ({', '.join(values)})"
    )

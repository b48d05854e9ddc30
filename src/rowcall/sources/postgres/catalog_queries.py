"""The questions that `catalog` asks.

They read the catalog's tables, not its functions, wherever the answer must be that of the transaction's
snapshot. A catalog row's `xmin` changes whenever DDL touches it, even DDL that is later undone.
"""

_OF_EXTENSION = (
    "exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')"
)
_IS_TABLE = "c.relkind in ('r', 'p') and not c.relispartition and c.relpersistence <> 't'"
SENDS_EVERYTHING = "pubinsert and pubupdate and pubdelete and pubtruncate and not pubviaroot"

SCHEMAS = f"""
select distinct n.nspname from pg_class c join pg_namespace n on n.oid = c.relnamespace
where {_IS_TABLE} and not {_OF_EXTENSION} and n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
order by 1
"""

NAMES = f"""
select n.nspname as schema, c.relname as name, {_OF_EXTENSION} as is_of_extension
from pg_class c join pg_namespace n on n.oid = c.relnamespace
where {_IS_TABLE} and n.nspname = any(%(schemas)s)
order by 1, 2
"""

# The key is the replica identity's index, or else the primary key. Partitions inherit only the latter.
# An entry in the publication does not count while a filter or a list of columns narrows it, or a partition's.
_TABLES = f"""
with narrowed as materialized (
    select coalesce(pg_partition_root(prrelid), prrelid)::oid as table_oid
    from pg_publication_rel r join pg_publication p on p.oid = r.prpubid
    where p.pubname = %(publication)s and ({{is_narrowed}})
)
select c.oid, n.nspname as schema, c.relname as name, c.relkind = 'p' as is_partitioned,
    format('%%I.%%I', n.nspname, c.relname) as sql_name, quote_ident(n.nspname) as sql_schema,
    quote_ident(current_user) as me, c.relowner::regrole::text as owner,
    pg_has_role(c.relowner, 'usage') as is_owner, has_schema_privilege(n.oid, 'usage') as may_use_schema,
    exists (select from pg_roles where rolsuper and pg_has_role(c.relowner, oid, 'member')) as is_owned_by_superuser,
    row_security_active(c.oid) as hides_rows, {_OF_EXTENSION} as is_of_extension,
    has_table_privilege(c.oid, 'select') and {{scans_ranges}} as reads_pages,
    (select min(oid) from pg_constraint where conrelid = c.oid and conindid = k.indexrelid and contype in ('p', 'u'))
        as key_constraint,
    k.indexrelid as key_index, (k.indkey::int2[])[0:k.indnkeyatts - 1] as key,
    k.indimmediate and (c.relkind = 'p' or c.relreplident in ('d', 'f') or k.indisreplident) as has_identity,
    (
        select r.oid || '/' || p.xmin from pg_publication_rel r join pg_publication p on p.oid = r.prpubid
        where r.prrelid = c.oid and p.pubname = %(publication)s and {SENDS_EVERYTHING}
            and c.oid not in (select table_oid from narrowed)
    ) as membership
from pg_class c
join pg_namespace n on n.oid = c.relnamespace
left join lateral (
    select * from pg_index i
    where i.indrelid = c.oid and i.indisvalid and (i.indisprimary or (i.indisreplident and c.relkind = 'r'))
    order by i.indisreplident and c.relkind = 'r' desc limit 1
) k on true
where {_IS_TABLE} and n.nspname = any(%(schemas)s) and c.oid = coalesce(%(only)s::oid, c.oid)
order by n.nspname, c.relname
"""


def tables(server_version: int) -> str:
    has_filters = server_version >= 150_000
    is_narrowed = "prqual is not null or prattrs is not null" if has_filters else "false"
    return _TABLES.format(is_narrowed=is_narrowed, scans_ranges=server_version >= 140_000)


PLAIN_TABLE = """
select nspname, relname, relfilenode,
    (select string_agg(attnum || ':' || xmin, ' ') from pg_attribute where attrelid = {oid} and attnum > 0)
from pg_class c join pg_namespace n on n.oid = relnamespace
where c.oid = {oid} and not relhassubclass
"""

COLUMNS = """
select attrelid as table_oid, attnum as number, attname as name, atttypid as type_oid, atttypmod as modifier,
    format_type(atttypid, atttypmod) as type, attgenerated <> '' as is_generated, xmin::text as version,
    has_column_privilege(attrelid, attnum, 'select') as may_read
from pg_attribute
where attrelid = any(%(oids)s::oid[]) and attnum > 0 and not attisdropped
order by attrelid, attnum
"""

# Partitions, and the tables that inherit from it. Postgres 18 refuses updates of a published table whose identity
# has a generated column, as FULL then does. An upgrade keeps publications, so that counts on every version.
# It also refuses to change the expression of a published table's virtual column.
PARTS = """
with recursive tree (table_oid, oid, attached_by, path) as (
    select oid, oid, '', array[]::oid[] from unnest(%(oids)s::oid[]) as oid
    union all
    select tree.table_oid, i.inhrelid, tree.attached_by || '/' || i.xmin, tree.path || i.inhrelid
    from tree join pg_inherits i on i.inhparent = tree.oid
)
select tree.*, n.nspname as schema, c.relname as name, c.relfilenode as file, c.relkind = 'f' as is_foreign,
    array(select attname::text from pg_attribute where attrelid = c.oid and atthasmissing) as with_old_default,
    c.oid <> tree.table_oid and not c.relispartition as inherits,
    c.relkind = 'r' and c.relpersistence = 'p' and (
        c.oid = tree.table_oid or c.relreplident in ('d', 'f')
        or exists (select from pg_index i where i.indrelid = c.oid and i.indisprimary and i.indisreplident)
    ) and not exists (
        select from pg_attribute
        where attrelid = c.oid and not attisdropped
            and (attgenerated = 'v' or (attgenerated = 's' and c.relreplident = 'f'))
    ) as is_logged
from tree join pg_class c using (oid) join pg_namespace n on n.oid = c.relnamespace
where c.relkind <> 'p' and c.relpersistence <> 't'
order by c.oid
"""

TYPES = """
with recursive links as not materialized (
    select t.oid, array_remove(array[t.typbasetype, t.typelem], 0::oid) || array(
        select atttypid from pg_attribute where attrelid = t.typrelid and attnum > 0 and not attisdropped
    ) as "inner"
    from pg_type t
),
used (oid) as (
    select atttypid from pg_attribute where attrelid = any(%(oids)s::oid[]) and attnum > 0 and not attisdropped
    union
    select unnest(links."inner") from used join links using (oid)
)
select t.oid, t.typbasetype as base, t.typtypmod as modifier, t.typelem as element, links."inner",
    t.typoutput = 'array_out'::regproc and t.typdelim = ',' as is_array,
    concat(
        array(select xmin::text from pg_enum where enumtypid = t.oid order by oid),
        array(select xmin::text from pg_attribute where attrelid = t.typrelid and attnum > 0 order by attnum)
    ) as version,
    array(select oid || ':' || xmin from pg_enum where enumtypid = t.oid) as labels
from used join pg_type t using (oid) join links using (oid)
"""

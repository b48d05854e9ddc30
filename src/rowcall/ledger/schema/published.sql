-- One row for each table that Rowcall has published, or is about to.
create table if not exists rowcall.published (
    pipeline varchar,
    table_name varchar,
    built_at timestamp,     -- of the mart that it is a copy of; NULL until the copy is made
    row_count bigint
)

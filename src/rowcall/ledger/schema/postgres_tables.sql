-- One row for each raw table of a Postgres source: what its table looked like at the source's position.
create table if not exists rowcall.postgres_tables (
    source varchar,
    schema_name varchar,
    table_name varchar,
    description varchar   -- JSON
)

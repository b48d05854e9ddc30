-- One row for each raw, enriched or external table.
create table if not exists rowcall.source_tables (
    schema_name varchar,
    table_name varchar,
    source varchar,
    changed_at timestamp,  -- when its rows or columns last changed
    loaded_at timestamp    -- when data last arrived, changed or not
)

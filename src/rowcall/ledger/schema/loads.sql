-- One row for each commit to a raw table.
create table if not exists rowcall.loads (
    source varchar,
    schema_name varchar,
    table_name varchar,
    loaded_at timestamp,
    files bigint,
    rows_read bigint,
    rows_loaded bigint,
    rows_quarantined bigint,
    rows_inserted bigint,
    rows_updated bigint,
    rows_deleted bigint,
    rows_overruled bigint,
    rows_erased bigint,     -- those of rows_read that were left out, since `rowcall erase` has erased them
    rows_in_history bigint, -- the versions that it added to the table's history, or changed there
    rows_like_erased bigint -- those that were loaded with an erased key, or an erased value in other letter case
)

-- The dbt project as the last build saw it: one row for each source, seed, model, snapshot and test.
create table if not exists rowcall.models (
    node_id varchar,
    name varchar,
    kind varchar,
    relation varchar,       -- schema.table; NULL for an ephemeral model
    layer varchar,
    materialized varchar,
    pipeline varchar,       -- of one that is published
    parents varchar,        -- node ids, separated by commas; for a test, those that its failure is blamed on
    code varchar,           -- a hash of its code and its ancestors'
    sql_text varchar,       -- compiled, as for a full refresh
    audited varchar,        -- a hash of the state in which it was last checked
    compared varchar,       -- that hash, when it was last compared with its full refresh
    profile varchar         -- JSON: its past row counts, shares of NULLs and sizes of numbers, and no row's value
)

-- One row for each dbt model, seed, snapshot and test: how its last run ended, and on what.
create table if not exists rowcall.nodes (
    node_id varchar,
    name varchar,
    relation varchar,       -- schema.table, for a node that makes one
    status varchar,         -- passed, warned, failed or due
    message varchar,
    code varchar,           -- a hash of its own SQL, settings and macros, as last built
    fingerprint varchar,    -- a hash of that, and of all that lies upstream
    built_at timestamp,
    is_sound boolean,       -- it, its ancestors and all their checks have passed
    source_tables varchar,  -- what it rests on, as schema.table, separated by commas
    seconds double          -- how long dbt took for its last run
)

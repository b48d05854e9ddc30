-- One row for each dbt source that has a `freshness` rule, so that it can be checked without starting dbt.
create table if not exists rowcall.freshness (
    node_id varchar,
    name varchar,           -- source.table
    relation varchar,       -- NULL for a source that is no table
    query varchar,          -- gives the time of its newest row; NULL if the warehouse's own record must tell
    criteria varchar        -- JSON: warn_after, error_after and filter, as dbt has them
)

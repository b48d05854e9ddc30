-- One row for each dbt node that, when it last ran, read or made something that dbt does not declare.
create table if not exists rowcall.observations (
    node_id varchar,
    undeclared varchar      -- JSON: the relations that it read, the views that it made, and what could not be observed
)

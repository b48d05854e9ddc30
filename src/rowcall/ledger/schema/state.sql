-- Single values: the ledger's format version, its random id, its clock and the like.
create table if not exists rowcall.state (
    name varchar,
    value varchar
)

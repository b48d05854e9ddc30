-- One row for each batch of model calls, entered before they are made.
create table if not exists rowcall.calls (
    enrichment varchar,
    reserved_at timestamp,
    ended_at timestamp,     -- until the batch is committed, the latest that it should end
    calls bigint,
    tokens bigint
)

-- What Rowcall last saw in each table or view that it must know by its content.
create table if not exists rowcall.stamps (
    kind varchar,           -- own (a working copy or an address), source (of dbt) or external
    name varchar,           -- the relation; for a source, the SQL that reads it
    relation varchar,       -- NULL for a source that is no table
    write_mark varchar,     -- while the warehouse gives the same, the checksum need not be taken again
    stamp varchar,          -- the checksum
    is_open boolean         -- Rowcall has begun to change it; of a source, no build has seen this state yet
)

-- One row for each Postgres source: how far into its log the raw tables are.
create table if not exists rowcall.postgres_positions (
    source varchar,
    slot varchar,
    lsn bigint,           -- every commit before it is applied; NULL once the slot is removed
    ahead varchar,        -- the few commits after it that are applied too, as a JSON list
    version bigint,       -- counts this source's commits
    is_whole boolean,     -- the first sync has reached its last table
    origin varchar,       -- the server, the database and the timeline, as JSON
    marker varchar,       -- the commit that the next sync must find in the log, as JSON
    problems varchar,     -- of the tables that the last sync could not take, as a JSON list
    clock timestamp       -- the source's time that the raw tables show; later versions are dated after it
)

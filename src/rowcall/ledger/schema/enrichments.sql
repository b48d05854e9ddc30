-- One row for each enrichment.
create table if not exists rowcall.enrichments (
    name varchar,
    ran_at timestamp,         -- these three are of its last run
    cache_hits bigint,
    problem varchar,
    settled varchar,          -- a hash of its settings and its input's state, as of the assessment
    assessment varchar,       -- JSON: how far the version in the settings has got
    version varchar,          -- these four are of the answers in its table
    provider varchar,
    model varchar,
    shape varchar,            -- JSON: its key and its prompt
    waiting_since timestamp,  -- since when builds have left models waiting for its answers
    runs_since bigint         -- how often it has run since then
)

-- One row for each enrichment: how its last run ended.
create table if not exists rowcall.enrichments (
    name varchar,
    ran_at timestamp,
    cache_hits bigint,
    answered bigint,
    given_up bigint,
    problem varchar,
    settled varchar         -- a hash of its settings and its input's state, if that run left nothing to ask
)

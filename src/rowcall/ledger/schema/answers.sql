-- The model cache: one row for each input that was asked.
create table if not exists rowcall.answers (
    task varchar,           -- a hash of the provider, the model and the task
    input_key varchar,      -- a hash of the input
    enrichment varchar,     -- the one that asked
    input varchar,          -- kept only while there is no answer
    answer varchar,
    reason varchar,         -- why the last try gave no answer
    failures bigint,        -- the runs in which it failed
    asked_at timestamp,
    version varchar,        -- of the enrichment that asked
    model varchar
)

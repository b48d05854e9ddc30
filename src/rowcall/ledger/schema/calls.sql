-- One row for each batch of model calls. It is entered before they are made, with the most that they can cost.
create table if not exists rowcall.calls (
    enrichment varchar,
    reserved_at timestamp,
    ended_at timestamp,     -- until the batch is committed, the latest that it should end
    calls bigint,
    tokens bigint,
    input_tokens bigint,
    output_tokens bigint,
    cost_millionths bigint, -- in the currency of the price
    task varchar,
    asked_by varchar,       -- a hash of the machine and the folder
    input_keys varchar      -- until the batch is committed, the inputs that it is asking about
)

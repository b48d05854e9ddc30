-- Only the newest, and only their start, so that a small model on a laptop's CPU is soon done.
select
    ticket_id,
    subject,
    left(body, 400) as opening
from {{ ref('stg_support__tickets') }}
qualify row_number() over (order by created_at desc nulls last, ticket_id) <= {{ var('tickets_to_triage', 20) }}

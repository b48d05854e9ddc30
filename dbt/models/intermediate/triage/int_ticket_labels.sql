select
    ticket_id,
    nullif(queue, 'Unknown') as queue,
    nullif(ticket_type, 'Unknown') as ticket_type
from {{ ref('stg_support__tickets') }}

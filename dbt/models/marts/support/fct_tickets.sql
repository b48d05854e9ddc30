with tickets as (
    select
        *,
        {{ dbt.datediff('created_at', 'resolved_at', 'second') }} as resolution_seconds
    from {{ ref('int_tickets_enriched') }}
)

select
    ticket_id,
    customer_id,
    agent_id,
    product_id,
    created_at,
    resolved_at,
    subject,
    ticket_type,
    queue,
    priority,
    priority_rank,
    language,
    tags,
    complexity,
    customer_tier,
    sla_hours,
    cast(resolution_seconds / 3600.0 as decimal(12, 2)) as resolution_hours,
    resolution_seconds > sla_hours * 3600 as is_sla_breached
from tickets

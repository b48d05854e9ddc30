select
    queue,
    priority,
    ticket_type,
    priority_rank,
    count(*) as tickets,
    count(is_sla_breached) as resolved_tickets,
    count(case when is_sla_breached then 1 end) as sla_breaches,
    round(1.0 * count(case when is_sla_breached then 1 end) / nullif(count(is_sla_breached), 0), 4) as sla_breach_rate,
    round(avg(resolution_hours), 2) as average_resolution_hours
from {{ ref('fct_tickets') }}
group by queue, priority, ticket_type, priority_rank

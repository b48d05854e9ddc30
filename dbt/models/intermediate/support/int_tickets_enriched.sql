with tickets as (
    select * from {{ ref('stg_support__tickets') }}
),

customers as (
    select * from {{ ref('stg_support__customers') }}
),

policies as (
    select * from {{ ref('stg_support__sla_policies') }}
)

-- Left joins: a ticket that has no policy stays, and fails a test of fct_tickets.
select
    tickets.*,
    customers.tier as customer_tier,
    policies.resolution_hours as sla_hours,
    case
        when coalesce(length(tickets.body), 0) < 250 then 'simple'
        when length(tickets.body) < 500 then 'moderate'
        else 'complex'
    end as complexity,
    case tickets.priority
        when 'critical' then 1
        when 'high' then 2
        when 'medium' then 3
        when 'low' then 4
        when 'very_low' then 5
    end as priority_rank
from tickets
left join customers on customers.customer_id = tickets.customer_id
left join policies on policies.tier = customers.tier and policies.priority = tickets.priority

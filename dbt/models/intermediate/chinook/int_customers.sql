select
    customers.customer_id,
    customers.first_name,
    customers.last_name,
    customers.company,
    customers.city,
    customers.country,
    customers.email,
    customers.support_rep_id,
    reps.first_name || ' ' || reps.last_name as support_rep_name
from {{ ref('stg_chinook__customer') }} as customers
left join {{ ref('stg_chinook__employee') }} as reps on reps.employee_id = customers.support_rep_id

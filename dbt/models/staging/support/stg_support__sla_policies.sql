select
    lower(trim(tier)) as tier,
    lower(trim(priority)) as priority,
    try_cast(trim(resolution_hours) as decimal(8, 2)) as resolution_hours
from {{ source('support', 'sla_policies') }}
where not _fivetran_deleted

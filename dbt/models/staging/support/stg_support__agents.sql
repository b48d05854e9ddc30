select
    try_cast(trim(agent_id) as bigint) as agent_id,
    nullif(trim(name), '') as agent_name,
    nullif(trim(team), '') as team,
    try_cast(trim(hired_on) as date) as hired_on
from {{ source('support', 'agents') }}
where not _fivetran_deleted

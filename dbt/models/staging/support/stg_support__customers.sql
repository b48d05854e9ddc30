select
    try_cast(trim(customer_id) as bigint) as customer_id,
    nullif(trim(name), '') as customer_name,
    nullif(lower(trim(email)), '') as email,
    nullif(trim(country), '') as country,
    nullif(lower(trim(tier)), '') as tier,
    try_cast(trim(signed_up_on) as date) as signed_up_on
from {{ source('support', 'customers') }}
where not _fivetran_deleted

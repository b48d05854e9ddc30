select
    customer_id,
    support_rep_id,
    first_name,
    last_name,
    company,
    address,
    city,
    state,
    country,
    postal_code,
    phone,
    fax,
    email,
    {{ version_times() }}
from {{ source('chinook', 'customer__history') }}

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
    _fivetran_synced as synced_at
from {{ source('chinook', 'customer') }}
where not _fivetran_deleted

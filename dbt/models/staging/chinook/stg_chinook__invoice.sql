select
    invoice_id,
    customer_id,
    invoice_date as invoiced_at,
    billing_address,
    billing_city,
    billing_state,
    billing_country,
    billing_postal_code,
    total,
    _fivetran_synced as synced_at
from {{ source('chinook', 'invoice') }}
where not _fivetran_deleted

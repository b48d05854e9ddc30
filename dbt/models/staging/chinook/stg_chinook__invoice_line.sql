select
    invoice_line_id,
    invoice_id,
    track_id,
    unit_price,
    quantity,
    _fivetran_synced as synced_at
from {{ source('chinook', 'invoice_line') }}
where not _fivetran_deleted

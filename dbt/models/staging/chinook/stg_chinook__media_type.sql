select
    media_type_id,
    name as media_type_name,
    _fivetran_synced as synced_at
from {{ source('chinook', 'media_type') }}
where not _fivetran_deleted

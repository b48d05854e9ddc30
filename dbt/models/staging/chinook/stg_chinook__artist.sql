select
    artist_id,
    name as artist_name,
    _fivetran_synced as synced_at
from {{ source('chinook', 'artist') }}
where not _fivetran_deleted

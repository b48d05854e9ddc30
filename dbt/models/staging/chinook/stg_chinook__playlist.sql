select
    playlist_id,
    name as playlist_name,
    _fivetran_synced as synced_at
from {{ source('chinook', 'playlist') }}
where not _fivetran_deleted

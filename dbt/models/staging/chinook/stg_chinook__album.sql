select
    album_id,
    artist_id,
    title as album_title,
    _fivetran_synced as synced_at
from {{ source('chinook', 'album') }}
where not _fivetran_deleted

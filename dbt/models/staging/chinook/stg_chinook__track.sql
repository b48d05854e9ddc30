select
    track_id,
    album_id,
    genre_id,
    media_type_id,
    name as track_name,
    composer,
    milliseconds,
    bytes,
    unit_price,
    _fivetran_synced as synced_at
from {{ source('chinook', 'track') }}
where not _fivetran_deleted

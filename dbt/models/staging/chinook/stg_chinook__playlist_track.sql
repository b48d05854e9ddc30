select
    {{ surrogate_key(['playlist_id', 'track_id']) }} as playlist_track_key,
    playlist_id,
    track_id,
    _fivetran_synced as synced_at
from {{ source('chinook', 'playlist_track') }}
where not _fivetran_deleted

select
    album_id,
    artist_id,
    title as album_title,
    {{ version_times() }}
from {{ source('chinook', 'album__history') }}

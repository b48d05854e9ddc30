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
    {{ version_times() }}
from {{ source('chinook', 'track__history') }}

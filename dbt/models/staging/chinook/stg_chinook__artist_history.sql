select
    artist_id,
    name as artist_name,
    {{ version_times() }}
from {{ source('chinook', 'artist__history') }}

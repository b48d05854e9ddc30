select
    genre_id,
    name as genre_name,
    {{ version_times() }}
from {{ source('chinook', 'genre__history') }}

select
    genre_id,
    name as genre_name,
    _fivetran_synced as synced_at
from {{ source('chinook', 'genre') }}
where not _fivetran_deleted

select
    media_type_id,
    name as media_type_name,
    {{ version_times() }}
from {{ source('chinook', 'media_type__history') }}

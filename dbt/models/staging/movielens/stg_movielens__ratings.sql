select
    user_id,
    movie_id,
    rating,
    {{ from_epoch_seconds('ratings.timestamp') }} as rated_at,
    _fivetran_deleted as is_deleted,
    _fivetran_synced as synced_at
from {{ source('movielens', 'ratings') }} as ratings

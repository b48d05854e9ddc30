with tags as (
    select * from {{ source('movielens', 'tags') }}
    where not _fivetran_deleted
)

select
    {{ surrogate_key(['user_id', 'movie_id', 'tag']) }} as tag_key,
    user_id,
    movie_id,
    tag,
    {{ from_epoch_seconds('max(tags.timestamp)') }} as tagged_at
from tags
group by user_id, movie_id, tag

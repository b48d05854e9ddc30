select
    movie_id,
    trim(title) as title,
    nullif(genres, '(no genres listed)') as genres
from {{ source('movielens', 'movies') }}
where not _fivetran_deleted

select
    movie_id,
    -- A spreadsheet drops the leading zeros of these seven or more digits.
    case when length(imdb_id) < 7 then lpad(imdb_id, 7, '0') else imdb_id end as imdb_id,
    tmdb_id
from {{ source('movielens', 'links') }}
where not _fivetran_deleted

with movies as (
    select * from {{ ref('stg_movielens__movies') }}
),

links as (
    select * from {{ ref('stg_movielens__links') }}
)

select
    movies.movie_id,
    movies.title,
    -- The year closes the title: (1995), or the first of (2006–2007).
    cast({{ first_group('movies.title', '[(]([0-9]{4})([-–][0-9]{0,4})?[)]+$') }} as integer) as release_year,
    {{ split_to_list('movies.genres', '|') }} as genres,
    links.imdb_id,
    links.tmdb_id
from movies
left join links on links.movie_id = movies.movie_id

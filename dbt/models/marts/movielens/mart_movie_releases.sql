with ratings as (
    select * from {{ ref('fct_ratings') }}
),

releases as (
    select * from {{ ref('movie_release_dates') }}
)

select
    ratings.user_id,
    ratings.movie_id,
    ratings.rating,
    ratings.rated_at,
    releases.release_date,
    releases.release_date is not null as is_release_date_known
from ratings
left join releases on releases.movie_id = ratings.movie_id

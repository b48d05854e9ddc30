-- The 20 best-rated movies with at least 100 ratings.
with ratings as (
    select movie_id, count(*) as rating_count, avg(rating) as average_rating
    from {{ ref('fct_ratings') }}
    group by movie_id
    having count(*) >= 100
)

select movies.title, ratings.rating_count, round(ratings.average_rating, 2) as average_rating
from ratings
inner join {{ ref('dim_movies') }} as movies on movies.movie_id = ratings.movie_id
order by ratings.average_rating desc, movies.title
limit 20

with films as (
    select * from {{ ref('stg_films__films') }}
),

origins as (
    select * from {{ source('film_answers', 'name_origin') }}
)

select
    films.film_id,
    films.title,
    films.release_year,
    films.director,
    origins.answer as name_origin,
    films.overview
from films
inner join origins on origins.director = films.director
where origins.answer = 'German'

with films as (
    select * from {{ ref('int_german_films') }}
),

translations as (
    select * from {{ source('film_answers', 'overview') }}
)

select
    films.film_id,
    films.title,
    films.release_year,
    films.director,
    films.name_origin,
    films.overview,
    translations.overview_es
from films
left join translations on translations.overview = films.overview

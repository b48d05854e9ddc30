with films as (
    select * from {{ source('films', 'films') }} where not _fivetran_deleted
),

-- The file has no id, and a title can repeat, even with the same year and director.
numbered as (
    select
        *,
        row_number() over (partition by series_title, released_year, director order by _fivetran_id) as repeat_number
    from films
)

select
    {{ surrogate_key(['series_title', 'released_year', 'director', 'repeat_number']) }} as film_id,
    series_title as title,
    try_cast(nullif(trim(released_year), '') as integer) as release_year,
    nullif(trim(certificate), '') as certificate,
    try_cast(nullif(trim(replace(runtime, 'min', '')), '') as integer) as runtime_minutes,
    {{ split_to_list("nullif(replace(trim(genre), ', ', ','), '')", ',') }} as genres,
    try_cast(nullif(trim(imdb_rating), '') as decimal(3, 1)) as imdb_rating,
    try_cast(nullif(trim(meta_score), '') as integer) as meta_score,
    nullif(trim(overview), '') as overview,
    nullif(trim(director), '') as director,
    {% for n in range(1, 5) -%}
    nullif(trim(star{{ n }}), '') as star_{{ n }},
    {% endfor -%}
    try_cast(nullif(trim(replace(no_of_votes, ',', '')), '') as bigint) as votes,
    try_cast(nullif(trim(replace(gross, ',', '')), '') as bigint) as gross,
    nullif(trim(poster_link), '') as poster_url
from numbered

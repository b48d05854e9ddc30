{{ config(materialized='ephemeral') }}

with movies as (
    select * from {{ ref('dim_movies') }}
),

scores as (
    select * from {{ ref('fct_genome_scores') }}
),

tags as (
    select * from {{ ref('dim_genome_tags') }}
)

select
    movies.movie_id,
    movies.title,
    scores.tag_id,
    tags.tag,
    scores.relevance
from scores
inner join movies on movies.movie_id = scores.movie_id
inner join tags on tags.tag_id = scores.tag_id

with scores as (
    select movie_id, tag_id, cast(cast(relevance as decimal(18, 10)) as decimal(12, 4)) as relevance
    from {{ ref('stg_movielens__genome_scores') }}
)

select *
from scores
where relevance > 0

select
    movie_id,
    tag_id,
    relevance
from {{ source('movielens', 'genome_scores') }}
where not _fivetran_deleted

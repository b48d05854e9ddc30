select tag_id, tag
from {{ ref('stg_movielens__genome_tags') }}

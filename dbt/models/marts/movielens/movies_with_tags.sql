select movie_id, title, tag_id, tag, relevance
from {{ ref('dim_movies_with_tags') }}

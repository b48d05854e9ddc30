select
    tag_id,
    tag
from {{ source('movielens', 'genome_tags') }}
where not _fivetran_deleted

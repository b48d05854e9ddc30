select user_id from {{ ref('stg_movielens__ratings') }} where not is_deleted
union
select user_id from {{ ref('stg_movielens__tags') }}

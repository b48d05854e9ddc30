{{
    config(
        materialized='incremental',
        incremental_strategy='delete+insert',
        unique_key=['user_id', 'movie_id'],
        meta={'rowcall': {'refresh_on_edit': true}},
        post_hook="
            delete from {{ this }}
            where (user_id, movie_id) in (
                select user_id, movie_id from {{ ref('stg_movielens__ratings') }} where is_deleted
            )
            and (user_id, movie_id) not in (
                select user_id, movie_id from {{ ref('stg_movielens__ratings') }} where not is_deleted
            )
        ",
    )
}}

-- Each pair with any change is worked out anew from all its ratings, so the table equals its full refresh
-- whatever arrived. The hook takes out the pairs that have no rating left.
with ratings as (
    select * from {{ ref('stg_movielens__ratings') }}
),

changed as (
    select *
    from ratings
    {% if is_incremental() -%}
    where (user_id, movie_id) in (select user_id, movie_id from ratings where {{ synced_since_last_build('synced_at') }})
    {%- endif %}
)

select
    user_id,
    movie_id,
    rating,
    rated_at,
    max(changed.synced_at) over (partition by user_id, movie_id) as synced_at
from changed
qualify row_number() over (partition by user_id, movie_id order by is_deleted, rated_at desc) = 1

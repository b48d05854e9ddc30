select * from {{ ref('stg_films__films') }}

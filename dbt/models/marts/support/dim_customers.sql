select * from {{ ref('stg_support__customers') }}

with counts as (
    select
        (select count(*) from {{ ref('stg_support__tickets') }}) as staged,
        (select coalesce(sum(tickets), 0) from {{ ref('fct_ticket_metrics') }}) as counted
)

select * from counts where staged <> counted

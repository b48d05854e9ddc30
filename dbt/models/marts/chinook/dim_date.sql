with invoices as (
    select * from {{ ref('stg_chinook__invoice') }}
),

numbers as (
    {{ numbers_below(200 * 366) }}
),

days as (
    select cast({{ dbt.dateadd('day', 'n', beginning_of_time()) }} as date) as date_day, n
    from numbers
)

select
    {{ date_key('date_day') }} as date_key,
    date_day,
    year(date_day) as year_number,
    quarter(date_day) as quarter_number,
    month(date_day) as month_number,
    day(date_day) as day_of_month,
    n % 7 + 1 as day_of_week,  -- Time begins on a Monday.
    n % 7 >= 5 as is_weekend
from days
where year(date_day) between (select year(min(invoiced_at)) from invoices) and (select year(max(invoiced_at)) from invoices)

with staged as (
    select count(*) as line_count, sum(unit_price * quantity) as total from {{ ref('stg_chinook__invoice_line') }}
),

facts as (
    select count(*) as line_count, sum(line_total) as total from {{ ref('fct_invoice_lines') }}
)

select * from staged
except
select * from facts

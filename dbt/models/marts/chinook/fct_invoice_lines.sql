with lines as (
    select * from {{ ref('int_invoice_lines') }}
),

-- A version holds until the next begins, so a line dated after a member was deleted still finds its last one.
tracks as (
    select *, {{ next_start('start_timestamp', 'track_id') }} as replaced_at from {{ ref('dim_track') }}
),

customers as (
    select *, {{ next_start('start_timestamp', 'customer_id') }} as replaced_at from {{ ref('dim_customer') }}
),

employees as (
    select *, {{ next_start('start_timestamp', 'employee_id') }} as replaced_at from {{ ref('dim_employee') }}
)

select
    lines.invoice_line_id,
    lines.invoice_id,
    {{ date_key('lines.invoiced_at') }} as date_key,
    tracks.track_key,
    customers.customer_key,
    employees.employee_key,
    lines.invoiced_at,
    lines.billing_city,
    lines.billing_country,
    lines.unit_price,
    lines.quantity,
    lines.line_total
from lines
left join tracks
    on tracks.track_id = lines.track_id
    and lines.invoiced_at >= tracks.start_timestamp and lines.invoiced_at < tracks.replaced_at
left join customers
    on customers.customer_id = lines.customer_id
    and lines.invoiced_at >= customers.start_timestamp and lines.invoiced_at < customers.replaced_at
left join employees
    on employees.employee_id = customers.support_rep_id
    and lines.invoiced_at >= employees.start_timestamp and lines.invoiced_at < employees.replaced_at

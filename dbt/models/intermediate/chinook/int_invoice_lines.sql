select
    lines.invoice_line_id,
    lines.invoice_id,
    lines.track_id,
    invoices.customer_id,
    invoices.invoiced_at,
    invoices.billing_city,
    invoices.billing_country,
    lines.unit_price,
    lines.quantity,
    cast(lines.unit_price * lines.quantity as decimal(18, 2)) as line_total
from {{ ref('stg_chinook__invoice_line') }} as lines
left join {{ ref('stg_chinook__invoice') }} as invoices on invoices.invoice_id = lines.invoice_id

select
    try_cast(trim(product_id) as bigint) as product_id,
    nullif(trim(name), '') as product_name,
    nullif(trim(category), '') as category,
    try_cast(trim(price) as decimal(10, 2)) as price
from {{ source('support', 'products') }}
where not _fivetran_deleted

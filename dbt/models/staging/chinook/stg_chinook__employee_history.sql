select
    employee_id,
    reports_to as manager_id,
    first_name,
    last_name,
    title,
    cast(birth_date as date) as birth_date,
    cast(hire_date as date) as hire_date,
    address,
    city,
    state,
    country,
    postal_code,
    phone,
    fax,
    email,
    {{ version_times() }}
from {{ source('chinook', 'employee__history') }}

{{
    config(
        materialized='incremental',
        incremental_strategy='delete+insert',
        unique_key='employee_id',
        meta={'rowcall': {'refresh_on_edit': true}},
    )
}}

with employees as (
    {{ versions_of(
        ref('stg_chinook__employee_history'), ref('snap_employee'), 'employee_id',
        [
            'manager_id', 'first_name', 'last_name', 'title', 'birth_date', 'hire_date', 'address', 'city',
            'state', 'country', 'postal_code', 'phone', 'fax', 'email'
        ]
    ) }}
),

versions as (
    select
        {{ surrogate_key(['employee_id', 'start_timestamp']) }} as employee_key,
        employee_id,
        manager_id,
        first_name,
        last_name,
        title,
        birth_date,
        hire_date,
        address,
        city,
        state,
        country,
        postal_code,
        phone,
        fax,
        email,
        start_timestamp,
        end_timestamp,
        end_timestamp is null as is_current
    from employees
)

select * from versions
where {{ member_has_changed('versions', 'employee_id') }}

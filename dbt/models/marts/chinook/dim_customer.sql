{{
    config(
        materialized='incremental',
        incremental_strategy='delete+insert',
        unique_key='customer_id',
        meta={'rowcall': {'refresh_on_edit': true}},
    )
}}

with customers as (
    {{ versions_of(
        ref('stg_chinook__customer_history'), ref('snap_customer'), 'customer_id',
        [
            'support_rep_id', 'first_name', 'last_name', 'company', 'address', 'city', 'state', 'country',
            'postal_code', 'phone', 'fax', 'email'
        ]
    ) }}
),

versions as (
    select
        {{ surrogate_key(['customer_id', 'start_timestamp']) }} as customer_key,
        customer_id,
        support_rep_id,
        first_name,
        last_name,
        company,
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
    from customers
)

select * from versions
where {{ member_has_changed('versions', 'customer_id') }}

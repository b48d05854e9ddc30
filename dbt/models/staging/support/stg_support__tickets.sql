{#- Exports differ in how many tag columns they have. #}
{%- set tag_columns = [] %}
{%- for column in adapter.get_columns_in_relation(source('support', 'tickets')) %}
    {%- if modules.re.fullmatch('tag_[0-9]+', column.name | lower) %}{% do tag_columns.append(column.name | lower) %}{% endif %}
{%- endfor -%}

select
    try_cast(trim(ticket_id) as bigint) as ticket_id,
    try_cast(trim(customer_id) as bigint) as customer_id,
    try_cast(trim(agent_id) as bigint) as agent_id,
    try_cast(trim(product_id) as bigint) as product_id,
    try_cast(trim(created_at) as timestamp) as created_at,
    try_cast(trim(resolved_at) as timestamp) as resolved_at,
    nullif(trim(subject), '') as subject,
    nullif(trim(body), '') as body,
    nullif(trim(answer), '') as answer,
    coalesce(nullif(trim(type), ''), 'Unknown') as ticket_type,
    coalesce(nullif(trim(queue), ''), 'Unknown') as queue,
    nullif(lower(trim(priority)), '') as priority,
    nullif(lower(trim(language)), '') as language,
    nullif(substr(''
        {%- for tag in tag_columns %}
        || coalesce(', ' || nullif(trim({{ tag }}), ''), '')
        {%- endfor %}, 3), '') as tags
from {{ source('support', 'tickets') }}
where not _fivetran_deleted

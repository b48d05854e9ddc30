{#
    A snapshot's rows, with the time for which each holds.

    A member's first version starts at the beginning of time, so that what happened before the first sync
    finds one. `end_timestamp` is NULL while a version is current. `replaced_at` is the next version's start,
    or the end of time: by it the versions leave no gap, even where the member was deleted.
#}
{% macro versions_of(snapshot, key) -%}
    select
        *,
        case
            when row_number() over (partition by {{ key }} order by dbt_valid_from) = 1 then {{ beginning_of_time() }}
            else dbt_valid_from
        end as start_timestamp,
        dbt_valid_to as end_timestamp,
        {{ next_start('dbt_valid_from', key) }} as replaced_at
    from {{ snapshot }}
{%- endmacro %}


{% macro versions_overlap(one, other) -%}
    {{ one }}.start_timestamp < {{ other }}.replaced_at and {{ other }}.start_timestamp < {{ one }}.replaced_at
{%- endmacro %}


{% macro next_start(start, key) -%}
    coalesce(lead({{ start }}) over (partition by {{ key }} order by {{ start }}), {{ end_of_time() }})
{%- endmacro %}


{% macro beginning_of_time() %}cast('1900-01-01' as timestamp){% endmacro %}
{% macro end_of_time() %}cast('9999-12-31' as timestamp){% endmacro %}


{#
    True for every version of the members that an incremental dimension does not yet have as they are.

    It compares rows and not times, since closing a deleted member's version moves no sync time.
#}
{% macro member_has_changed(versions, key) -%}
    {%- if is_incremental() -%}
        {{ key }} in (select {{ key }} from (select * from {{ versions }} except select * from {{ this }}))
    {%- else -%}
        true
    {%- endif -%}
{%- endmacro %}


{# The versions of a member that overlap the next one, and those without a key. #}
{% test one_version_at_a_time(model, column_name, starts='dbt_valid_from', ends='dbt_valid_to') %}

select {{ column_name }}, {{ starts }}
from {{ model }}
qualify {{ column_name }} is null or coalesce({{ ends }}, {{ end_of_time() }}) > {{ next_start(starts, column_name) }}

{% endtest %}

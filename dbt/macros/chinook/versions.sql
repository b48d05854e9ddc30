{# The time for which a row of a history table holds. `valid_to` is the first moment after it, or NULL. #}
{% macro version_times() -%}
    _fivetran_start as valid_from,
    case when not _fivetran_active then {{ dbt.dateadd('microsecond', 1, '_fivetran_end') }} end as valid_to,
    _rowcall_inferred as is_inferred
{%- endmacro %}


{#
    Every version of a table's rows, with the time for which each holds.

    They come from the history table. Before that begins, they come from the snapshot: a history starts with what
    its table held then, and that version goes back to when the snapshot first had it.

    A member's first version starts at the beginning of time, so that what happened before the first sync
    finds one. `end_timestamp` is NULL while a version is current. `replaced_at` is the next version's start,
    or the end of time: by it the versions leave no gap, even where the member was deleted.
#}
{% macro versions_of(history, snapshot, key, columns) -%}
    {%- set values = columns | join(', ') -%}
    with logged as (
        select *, row_number() over (partition by {{ key }} order by valid_from) = 1 as is_first
        from {{ history }}
    ),

    handovers as (
        select logged.{{ key }} as member_id, coalesce(min(seen.dbt_valid_from), min(logged.valid_from)) as handed_over_at
        from logged
        left join {{ snapshot }} as seen
            on seen.{{ key }} = logged.{{ key }}
            and logged.is_inferred
            and seen.dbt_valid_from < coalesce(logged.valid_to, {{ end_of_time() }})
            and logged.valid_from < coalesce(seen.dbt_valid_to, {{ end_of_time() }})
            {%- for column in columns %}
            and seen.{{ column }} is not distinct from logged.{{ column }}
            {%- endfor %}
        where logged.is_first
        group by logged.{{ key }}
    ),

    together as (
        select {{ key }}, {{ values }}, case when is_first then handed_over_at else valid_from end as valid_from, valid_to
        from logged
        join handovers on handovers.member_id = logged.{{ key }}
        union all
        select
            {{ key }},
            {{ values }},
            dbt_valid_from,
            case when handed_over_at < coalesce(dbt_valid_to, {{ end_of_time() }}) then handed_over_at else dbt_valid_to end
        from {{ snapshot }} as seen
        left join handovers on handovers.member_id = seen.{{ key }}
        where dbt_valid_from < coalesce(handed_over_at, {{ end_of_time() }})
    )

    select
        {{ key }},
        {{ values }},
        case
            when row_number() over (partition by {{ key }} order by valid_from) = 1 then {{ beginning_of_time() }}
            else valid_from
        end as start_timestamp,
        valid_to as end_timestamp,
        {{ next_start('valid_from', key) }} as replaced_at
    from together
{%- endmacro %}


{% macro versions_overlap(one, other) -%}
    {{ one }}.start_timestamp < {{ other }}.replaced_at and {{ other }}.start_timestamp < {{ one }}.replaced_at
{%- endmacro %}


{% macro next_start(start, key) -%}
    coalesce(lead({{ start }}) over (partition by {{ key }} order by {{ start }}), {{ end_of_time() }})
{%- endmacro %}


{% macro beginning_of_time() %}{{ midnight('1900-01-01') }}{% endmacro %}
{% macro end_of_time() %}{{ midnight('9999-12-31') }}{% endmacro %}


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

{#
    True for the rows that an incremental model has not seen.

    It compares sync times, never event times. `_fivetran_synced` only moves forward, so a late row or a tie
    cannot be missed, and a model that was built empty still fills.
#}
{% macro synced_since_last_build(column, stored_column='synced_at') -%}
    {%- if is_incremental() -%}
        {{ column }} > (select coalesce(max({{ stored_column }}), cast('1900-01-01' as timestamp)) from {{ this }})
    {%- else -%}
        true
    {%- endif -%}
{%- endmacro %}

{# A query for the whole numbers below `count`, from 0, in the column `n`. #}
{% macro numbers_below(count) %}{{ return(adapter.dispatch('numbers_below')(count)) }}{% endmacro %}
{% macro default__numbers_below(count) -%}
    select cast(range as integer) as n from range({{ count }})
{%- endmacro %}
{% macro databricks__numbers_below(count) -%}
    select cast(id as integer) as n from range({{ count }})
{%- endmacro %}
{% macro snowflake__numbers_below(count) -%}
    select row_number() over (order by 1) - 1 as n from table(generator(rowcount => {{ count }}))
{%- endmacro %}


{# 20240131 for the last day of January 2024. #}
{% macro date_key(moment) -%}
    year({{ moment }}) * 10000 + month({{ moment }}) * 100 + day({{ moment }})
{%- endmacro %}

{# A hash of the columns. Each part carries its length, so ('a-b', 'c') and ('a', 'b-c') differ, as do NULL and ''. #}
{% macro surrogate_key(columns) -%}
    md5(
        {%- for column in columns %}
        {%- set text = 'cast(' ~ column ~ ' as ' ~ dbt.type_string() ~ ')' %}
        coalesce(length({{ text }}) || ':' || {{ text }}, '-')
        {%- if not loop.last %} ||{% endif %}
        {%- endfor %}
    )
{%- endmacro %}

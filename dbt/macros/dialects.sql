{# What the warehouses spell differently. #}

{# The start of a day, as a timestamp without a time zone. #}
{% macro midnight(day) %}{{ return(adapter.dispatch('midnight')(day)) }}{% endmacro %}
{% macro default__midnight(day) %}cast('{{ day }}' as timestamp){% endmacro %}
{% macro databricks__midnight(day) %}cast('{{ day }}' as timestamp_ntz){% endmacro %}


{% macro from_epoch_seconds(seconds) %}{{ return(adapter.dispatch('from_epoch_seconds')(seconds)) }}{% endmacro %}
{% macro default__from_epoch_seconds(seconds) %}make_timestamp({{ seconds }} * 1000000){% endmacro %}
{% macro snowflake__from_epoch_seconds(seconds) %}to_timestamp_ntz({{ seconds }}, 0){% endmacro %}


{# The parts of a text as a list, which is empty for NULL. #}
{% macro split_to_list(text, separator) %}{{ return(adapter.dispatch('split_to_list')(text, separator)) }}{% endmacro %}
{% macro default__split_to_list(text, separator) -%}
    coalesce(string_split({{ text }}, '{{ separator }}'), [])
{%- endmacro %}
{% macro snowflake__split_to_list(text, separator) -%}
    coalesce(split({{ text }}, '{{ separator }}'), array_construct())
{%- endmacro %}


{# The first group of a pattern, or NULL. Write the pattern without backslashes, which only Snowflake escapes. #}
{% macro first_group(text, pattern) %}{{ return(adapter.dispatch('first_group')(text, pattern)) }}{% endmacro %}
{% macro default__first_group(text, pattern) -%}
    nullif(regexp_extract({{ text }}, '{{ pattern }}', 1), '')
{%- endmacro %}
{% macro snowflake__first_group(text, pattern) -%}
    nullif(regexp_substr({{ text }}, '{{ pattern }}', 1, 1, 'e', 1), '')
{%- endmacro %}

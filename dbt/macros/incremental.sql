{#
    True for the rows that an incremental model has not seen.

    It compares sync times, never event times. `_fivetran_synced` only moves forward, so a late row or a tie
    cannot be missed, and a model that was built empty still fills.

    A model that has a `unique_key` also loses the rows that its sources have deleted, unless `follow_deletes` is false.
#}
{% macro synced_since_last_build(column, stored_column='synced_at', follow_deletes=true) -%}
    {%- if is_incremental() -%}
        {{ '/* follows deletes: */ ' if follow_deletes -}}
        {{ column }} > (select coalesce(max({{ stored_column }}), {{ midnight('1900-01-01') }}) from {{ this }})
        {{- ' /* end */' if follow_deletes }}
    {%- else -%}
        true
    {%- endif -%}
{%- endmacro %}


{# dbt's two strategies that match rows by `unique_key`. They are dbt's own for any model without the macro above. #}
{% macro get_incremental_delete_insert_sql(arg_dict) %}
    {% do remove_deleted_rows(arg_dict) %}
    {{ return(dbt.get_incremental_delete_insert_sql(arg_dict)) }}
{% endmacro %}

{% macro get_incremental_merge_sql(arg_dict) %}
    {% do remove_deleted_rows(arg_dict) %}
    {{ return(dbt.get_incremental_merge_sql(arg_dict)) }}
{% endmacro %}


{#
    A staging view hides a deleted row, so no increment ever sees it go. This runs the increment as if nothing were
    deleted, and removes the keys that only then appear. Any other stored row stays, since it may be history.
#}
{% macro remove_deleted_rows(arg_dict) %}
    {% set marked = modules.re.compile('/\\* follows deletes: \\*/.*?/\\* end \\*/', modules.re.DOTALL) %}
    {% set key = arg_dict.unique_key if arg_dict.unique_key is string else (arg_dict.unique_key or []) | join(', ') %}
    {% if key and marked.search(sql or '') %}
        {% set deleted_keys %}
            select {{ key }} from ({{ with_deleted_rows(sql) }}) as undeleted
            except select {{ key }} from {{ arg_dict.temp_relation }}
        {% endset %}
        {% if run_query('select 1 from (' ~ deleted_keys ~ ') as deleted limit 1').rows %}
            {% set gone %}
                {{ deleted_keys }}
                -- An older row may still give the same key.
                except select {{ key }} from ({{ marked.sub('true', sql) }}
                ) as whole
            {% endset %}
            {% call statement('remove_deleted_rows') %}
                {{ adapter.dispatch('delete_keys')(arg_dict.target_relation, key, gone) }}
            {% endcall %}
        {% endif %}
    {% endif %}
{% endmacro %}


{% macro default__delete_keys(table, key, query) -%}
    delete from {{ table }} where ({{ key }}) in ({{ query }})
{%- endmacro %}
{% macro databricks__delete_keys(table, key, query) -%}
    merge into {{ table }} as stored using ({{ query }}) as gone
    on {% for name in key.split(',') | map('trim') %}{{ ' and ' if not loop.first }}stored.{{ name }} = gone.{{ name }}{% endfor %}
    when matched then delete
{%- endmacro %}


{# A model's SQL, reading its views as they would be if their sources had marked no row as deleted. #}
{% macro with_deleted_rows(query) %}
    {% set ctes = {} %}
    {% do undeleted_inputs(model, ctes) %}
    {% for cte in ctes.values() -%}
        {{ 'with' if loop.first else ',' }} {{ cte.name }} as ({{ cte.sql }}
        )
    {% endfor %}
    select * from ({{ reading_from(query, ctes) }}
    ) as model_rows
{% endmacro %}


{# Adds to `ctes` a stand-in for each source with deletes that the node reads, and for each view on the way. #}
{% macro undeleted_inputs(node, ctes) %}
    {% for id in node.depends_on.nodes if id not in ctes %}
        {% set parent = graph.sources.get(id) or graph.nodes.get(id) %}
        {% set found = namespace(sql=none) %}
        {% if id in graph.sources %}
            {% set columns = adapter.get_columns_in_relation(source(parent.source_name, parent.name)) %}
            {% if '_fivetran_deleted' in columns | map(attribute='name') | map('lower') %}
                {% set values = [] %}
                {% for column in columns %}
                    {% set is_flag = column.name | lower == '_fivetran_deleted' %}
                    {% do values.append(('false as ' if is_flag else '') ~ adapter.quote(column.name)) %}
                {% endfor %}
                {% set found.sql = 'select ' ~ values | join(', ') ~ ' from ' ~ parent.relation_name %}
            {% endif %}
        {% elif parent and parent.config.materialized in ('view', 'ephemeral') %}
            {% do undeleted_inputs(parent, ctes) %}
            {% set found.sql = undeleted_view(parent, ctes) %}
        {% endif %}
        {% if found.sql %}
            {% set name = 'undeleted_' ~ ctes | length %}
            {% set alias = parent.identifier or parent.alias %}
            {% do ctes.update({id: {'name': name, 'sql': found.sql, 'relation': parent.relation_name or name, 'alias': alias}}) %}
        {% endif %}
    {% endfor %}
{% endmacro %}


{# Nothing for a view that no delete reaches, or whose Jinja means something else inside another model. #}
{% macro undeleted_view(view, ctes) %}
    {% set code = namespace(text=view.raw_code) %}
    {% for id in view.depends_on.nodes if id in graph.nodes %}
        {% set relation = ctes[id].relation if id in ctes else graph.nodes[id].relation_name %}
        {% set call = '\\{\\{-?\\s*ref\\(\\s*["\']' ~ graph.nodes[id].name ~ '["\']\\s*\\)\\s*-?\\}\\}' %}
        {% set code.text = modules.re.sub(call, relation, code.text) if relation else code.text %}
    {% endfor %}
    {% set is_portable = not modules.re.search('\\bref\\s*\\(|\\{[{%][^}]*\\b(this|model)\\b', code.text) %}
    {% set is_reached = view.depends_on.nodes | select('in', ctes) | list %}
    {{ return(reading_from(render(code.text), ctes) if is_portable and is_reached else none) }}
{% endmacro %}


{% macro reading_from(query, ctes) %}
    {% set result = namespace(text=query) %}
    {% set no_alias = '(?=\\s*([),]|$|(where|join|left|right|inner|full|cross|on|using|group|qualify|order)\\b))' %}
    {% for cte in ctes.values() %}
        {% set relation = modules.re.escape(cte.relation) ~ '(?![\\w.])' %}
        {% set aliased = cte.name ~ ' as ' ~ adapter.quote(cte.alias | upper) %}
        {% set result.text = modules.re.sub('(?i)' ~ relation ~ no_alias, aliased, result.text) %}
        {% set result.text = modules.re.sub(relation, cte.name, result.text) %}
    {% endfor %}
    {{ return(result.text) }}
{% endmacro %}

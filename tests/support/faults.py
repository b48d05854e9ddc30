"""A help desk with each usual fault planted. It shares nothing with the example pipelines."""

FILES = {
    "cases": "case_id,client_id,urgency,minutes\n1,1,high,5\n2,1,low,<b>soon</b>\n3,2,high,7\n4,lost-client,low,9\n"
    '5,"<script>document.title = 1</script><img src=x>"\n',
    "clients": "client_id,plan\n1,gold\n2,basic\n",
    "terms": "plan,urgency,hours\ngold,high,1\ngold,low,4\nbasic,high,8\nbasic,low,24\n",
    "staff": "staff_id,name\n1,A\n2,B\n",
}
SETTINGS = """
sources:
  - name: desk
    schema: raw_desk
    tables: [{name: cases}, {name: clients}, {name: terms}, {name: staff}, {name: surveys}]
exposures:
  - {name: wallboard, type: dashboard, owner: {name: Operations}, depends_on: ["ref('stg_shown')"]}
models:
  - {name: case_terms, columns: [{name: case_id, data_tests: [{unique: {config: {severity: warn}}}]}]}
"""
CASES, CLIENTS, TERMS = ("{{ ref('stg_" + name + "') }}" for name in ("cases", "clients", "terms"))
MODELS = {
    "staging/stg_cases": "select case_id, client_id, urgency, try_cast(minutes as integer) as minutes"
    " from {{ source('desk', 'cases') }} where not _fivetran_deleted",
    "staging/stg_clients": "select client_id, plan from {{ source('desk', 'clients') }}",
    "staging/stg_terms": "select plan, urgency, hours from {{ source('desk', 'terms') }}",
    "staging/stg_forgotten": "select * from {{ source('desk', 'staff') }}",
    "staging/stg_shown": "select * from {{ source('desk', 'staff') }}",
    "intermediate/int_client_cases": "{{ config(materialized='ephemeral') }}"
    f" with cases as (select * from {CASES}) select * from cases join {CLIENTS} using (client_id)",
    "marts/desk/fct_cases": "select c.*, t.hours from {{ ref('int_client_cases') }} as c"
    f" left join {TERMS} as t on t.urgency = c.urgency and t.plan = 'basic'",
    "marts/desk/dim_clients": f"select * from {CLIENTS}",
    "marts/desk/dim_staff": "select staff_id, name from {{ source('desk', 'staff') }}",
    "marts/terms/case_terms": f"select case_id, hours from {CASES} join {TERMS} using (urgency)",
    "marts/sound/case_plans": f"select case_id, plan from {CASES} c left join {CLIENTS} k on k.plan = c.client_id",
    "marts/sound/known_cases": "{{ config(meta={'rowcall': {'allow': ['join_drops_rows']}}) }}"
    f" select case_id from {CASES} join {CLIENTS} using (client_id)",
}
PLANTED = [
    ("join_drops_rows", "int_client_cases", "error"),
    ("join_multiplies_rows", "case_terms", "error"),
    ("join_never_matches", "case_plans", "warning"),
    ("join_on_constant", "fct_cases", "warning"),
    ("cast_loses_values", "stg_cases", "warning"),
    ("unused_model", "stg_forgotten", "warning"),
    ("source_not_loaded", "desk.surveys", "warning"),
    ("unreachable_dimension", "dim_staff", "warning"),
]


def plant(project):
    tables = {name: {"files": f"{name}*.csv", "max_bad_rows": 0.5} for name in FILES}
    project.configure(sources={"desk": {"url": "landing", "tables": tables}})
    for name, content in FILES.items():
        project.write(f"landing/{name}.csv", content)
    project.write("dbt/models/settings.yml", SETTINGS)
    for path, sql in MODELS.items():
        project.write(f"dbt/models/{path}.sql", sql)
    assert not project.load("desk").failures
    return project

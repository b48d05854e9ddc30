# The deployments, their triggers and their schedules. `rowcall serve` runs them on one machine, and
# `rowcall deploy` hands them to a work pool. Both leave out those that the project does not use.
#
#   something arrived -> load -> tables changed -> transform -> models built -> enrich -> enriched -> transform
#
# A flow emits its event only when it changed something, so the chain comes to rest by itself.
# Every event carries its target, and every trigger matches one.

name: rowcall

build:
  - rowcall.api.choose_target:    # ROWCALL_TARGET, or else the first in rowcall.yml
      id: project

# For workers that do not have the project's folder. The target's warehouse must lie outside of it.
# pull:
#   - prefect.deployments.steps.git_clone:
#       repository: https://git.example.com/data/pipelines.git
#       branch: main
#       access_token: "{{ prefect.blocks.secret.git-token }}"

definitions:
  shared: &shared
    name: "{{ project.target }}"
    tags: [rowcall, "{{ project.target }}"]
    parameters: {target: "{{ project.target }}"}
    work_pool: {name: rowcall}
  arrival: &arrival
    source: "{{ event.payload.source }}"
    paths:    # As JSON: some servers turn a bare template's list into text.
      __prefect_kind: json
      value: {__prefect_kind: jinja, template: "{{ event.payload.paths | tojson }}"}

deployments:
  - <<: *shared
    entrypoint: flows/load_s3.py:load_s3
    triggers:
      - name: s3-files-arrived
        type: event
        expect: [rowcall.source.arrived]
        match: {rowcall.target: "{{ project.target }}", rowcall.kind: s3}
        parameters: *arrival

  - <<: *shared
    entrypoint: flows/load_azure.py:load_azure
    triggers:
      - name: azure-files-arrived
        type: event
        expect: [rowcall.source.arrived]
        match: {rowcall.target: "{{ project.target }}", rowcall.kind: azure}
        parameters: *arrival

  - <<: *shared
    entrypoint: flows/load_folder.py:load_folder
    triggers:
      - name: folder-files-arrived
        type: event
        expect: [rowcall.source.arrived]
        match: {rowcall.target: "{{ project.target }}", rowcall.kind: folder}
        parameters: *arrival

  - <<: *shared
    entrypoint: flows/sync_postgres.py:sync_postgres
    triggers:
      - name: postgres-changed
        type: event
        expect: [rowcall.source.arrived]
        match: {rowcall.target: "{{ project.target }}", rowcall.kind: postgres}
        parameters: {source: "{{ event.payload.source }}"}

  - <<: *shared
    entrypoint: flows/load_python.py:load_python
    schedules: []    # Rowcall adds one for each source's `poll_every`.
    triggers:
      - name: python-rows-arrived
        type: event
        expect: [rowcall.source.arrived]
        match: {rowcall.target: "{{ project.target }}", rowcall.kind: python}
        parameters: {source: "{{ event.payload.source }}"}

  - <<: *shared
    entrypoint: flows/transform.py:transform
    triggers:
      - name: tables-changed
        type: event
        expect: [rowcall.tables.changed, rowcall.enriched, rowcall.source.synced]
        match: {rowcall.target: "{{ project.target }}"}

  - <<: *shared
    entrypoint: flows/enrich.py:enrich
    triggers:
      - name: models-built
        type: event
        expect: [rowcall.models.built]
        match: {rowcall.target: "{{ project.target }}"}

  - <<: *shared
    entrypoint: flows/lakehouse.py:lakehouse
    triggers:
      - name: lakehouse-due    # Only a target with a `lakehouse` has this event.
        type: event
        expect: [rowcall.lakehouse.due]
        match: {rowcall.target: "{{ project.target }}"}

  - <<: *shared
    entrypoint: flows/sweep.py:sweep
    schedules:
      - interval: 3600
    triggers:
      - name: sweep-wanted
        type: event
        expect: [rowcall.sweep.wanted]
        match: {rowcall.target: "{{ project.target }}"}

  - <<: *shared
    entrypoint: flows/verify.py:verify
    schedules:
      - cron: "30 3 * * *"    # UTC

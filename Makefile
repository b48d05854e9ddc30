PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
UV := VIRTUAL_ENV=$(VENV) $(BIN)/uv --quiet
DBT_1_12 := $(VENV)/dbt-1.12
DATABRICKS := $(VENV)/databricks
AZURITE := azurite@3.35.0
PYTEST_BY_FILE := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -q

.PHONY: setup demo demo-model test test-extended test-slow test-databricks test-dbt-1.12 lint lock schema bench chaos soak

# An installed wheel is compiled. An editable one is not, where PYTHONDONTWRITEBYTECODE is set.
setup: $(VENV)/.installed
	@$(BIN)/python -m compileall -q src
	@sh scripts/install-services.sh $(VENV) $(AZURITE)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.installed: requirements.lock pyproject.toml | $(BIN)/uv
	$(UV) pip install --compile-bytecode --requirement requirements.lock --editable .
	@touch $@

demo: setup
	@$(BIN)/rowcall demo $(ARGS)

# pip, not uv: it honours an index that has the CPU build of torch.
$(VENV)/.local-model: scripts/local-model.txt | $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint requirements.lock --requirement $<
	@touch $@

demo-model: setup $(VENV)/.local-model
	@LLM_PROVIDER=local $(BIN)/rowcall demo $(ARGS)

ifneq (,$(findstring databricks,$(ARGS)))
test: test-databricks
else
test: setup
	@sh scripts/install-services.sh $(VENV) $(AZURITE) browser
	$(PYTEST_BY_FILE) -m "not extended and not slow" $(ARGS)
endif

# dbt-databricks needs older releases of several libraries, so it gets an environment of its own, with Sail.
$(DATABRICKS)/.installed: tests/databricks/requirements.lock pyproject.toml | $(BIN)/uv
	$(UV) venv --clear --python $(BIN)/python $(DATABRICKS)
	$(UV) pip install --python $(DATABRICKS) --compile-bytecode --requirement $< --editable .
	@touch $@

test-databricks: setup $(DATABRICKS)/.installed
	$(DATABRICKS)/bin/pytest --numprocesses 2 --dist loadfile -q tests/databricks -m "not slow" $(ARGS)

# pandas stays out of the environment itself, where pyarrow would import it in every command.
$(VENV)/pandas/.installed: tests/sources/python/requirements.lock | $(BIN)/uv
	$(UV) pip install --no-deps --upgrade --target $(@D) --requirement $<
	@touch $@

test-extended: setup $(VENV)/pandas/.installed
	$(PYTEST_BY_FILE) -m "extended and not slow" $(ARGS)

test-slow: setup $(DATABRICKS)/.installed
	$(BIN)/pytest --numprocesses 2 -q -m slow $(ARGS)

# The newest dbt 1.12 gets an environment of its own, as docs/existing-project.md installs it.
test-dbt-1.12: | $(BIN)/uv
	$(UV) venv --clear --python $(PYTHON) $(DBT_1_12)
	$(UV) pip install --python $(DBT_1_12) --compile-bytecode --requirement requirements.lock --editable . \
		--overrides scripts/dbt-1.12/overrides.txt --excludes scripts/dbt-1.12/excludes.txt
	$(DBT_1_12)/bin/pytest --numprocesses 2 -q -m "not slow" tests/transform tests/dbt_project tests/scaffold/test_adopt.py $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# dlt and dagster-dbt, baselines of the benchmarks, get an environment of their own.
$(VENV)/peers/.installed: benchmarks/requirements.lock | $(BIN)/uv
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(UV) pip install --python $(@D) --compile-bytecode --requirement $<
	@touch $@

bench: setup $(VENV)/peers/.installed
	$(BIN)/python -m benchmarks $(ARGS)

chaos: setup
	CHAOS_ROUNDS=$${CHAOS_ROUNDS:-200} $(BIN)/pytest --numprocesses 2 -q tests/chaos/test_kills.py $(ARGS)

soak: setup
	$(BIN)/pytest -q --capture=no tests/serving/soak.py $(ARGS)

# Pins every dependency by version alone.
lock: | $(BIN)/uv
	$(UV) pip compile pyproject.toml --extra snowflake --extra delta --extra dlt --extra sftp --extra gcs \
		--extra demo --group dev --universal --python-version 3.11 --no-header --no-annotate --output-file requirements.lock
	printf '%s\n' 'dlt[duckdb,parquet,filesystem]' dagster-dbt dbt-duckdb | $(UV) pip compile - --universal \
		--constraint requirements.lock --python-version 3.11 --no-header --no-annotate --output-file benchmarks/requirements.lock
	$(UV) pip compile pyproject.toml --extra databricks --group databricks --universal \
		--python-version 3.11 --no-header --no-annotate --output-file tests/databricks/requirements.lock
	echo pandas | $(UV) pip compile - --constraint requirements.lock --universal \
		--python-version 3.11 --no-header --no-annotate --output-file tests/sources/python/requirements.lock

schema: setup
	$(BIN)/python -c 'from rowcall.config.schema import schema_text; print(schema_text(), end="")' > rowcall.schema.json

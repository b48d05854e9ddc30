PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
UV := VIRTUAL_ENV=$(VENV) $(BIN)/uv --quiet
AZURITE := azurite@3.35.0

.PHONY: setup demo test lint lock schema

setup: $(VENV)/.installed
	@sh scripts/install-services.sh $(VENV) $(AZURITE)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.installed: requirements.lock pyproject.toml | $(BIN)/uv
	$(UV) pip install --compile-bytecode --requirement requirements.lock --editable .
	@touch $@

demo: setup
	@$(BIN)/rowcall demo $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile -q $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Pins every dependency by version alone.
lock: | $(BIN)/uv
	$(UV) pip compile pyproject.toml --extra snowflake --extra demo --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock

schema: setup
	$(BIN)/python -c 'from rowcall.config.schema import schema_text; print(schema_text(), end="")' > rowcall.schema.json

PYTHON ?= python3
BIN := .venv/bin

.PHONY: install lab test lint api

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q msnb
	touch $@

lab: install
	$(BIN)/msnb lab

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The stubs and docs/api.md, which are written from the declarations
api: install
	$(BIN)/python scripts/write_stubs.py
	$(BIN)/python scripts/write_api.py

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

# The stubs, docs/api.md and docs/backends.md, which are written from the declarations and tables
api: install
	$(BIN)/python scripts/write_stubs.py
	$(BIN)/python scripts/write_api.py
	$(BIN)/python scripts/write_backends.py

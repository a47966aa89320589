PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SCRIPTS := deploy/local-loop deploy/kafka/local-broker

.PHONY: demo loop test lint benchmark

demo: $(VENV)/.installed
	$(BIN)/stream-bandit demo $(ARGS)

loop: $(VENV)/.installed
	PATH="$(BIN):$$PATH" deploy/local-loop $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check . $(SCRIPTS)
	$(BIN)/ruff format --check . $(SCRIPTS)
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

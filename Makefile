# Each target sets up what it needs in .venv, so a fresh clone needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n auto

.PHONY: demo test test-peers lint bench

demo: .venv/with-base
	$(BIN)/graphc display specs/iris.yaml
	$(BIN)/graphc train specs/iris.yaml -o .venv/iris.safetensors

test: .venv/with-test
	$(PYTEST) --ignore tests/peers

test-peers: .venv/with-test .venv/with-peers
	$(PYTEST) tests/peers

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-bench
	$(BIN)/python -m benchmarks $(SUITES)
	$(BIN)/python -m benchmarks --report

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@

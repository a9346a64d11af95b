# Each target installs what it needs in a virtual environment, so a fresh clone needs only Python 3.14 or later.
# `make test PYTHON=python3.15` chooses the interpreter.
PYTHON ?= python3 python3.15 python3.14

# The first that is new enough. Each is tried outside the clone too, since pyenv runs only the pinned version inside it.
INTERPRETER := $(shell for python in $(PYTHON); do for folder in . /; do \
	(cd $$folder && $$python -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)') 2>/dev/null && exit; \
	done; done)
ifeq ($(INTERPRETER),)
$(error graphc needs Python 3.14 or later, and none was found among: $(PYTHON). Name one with PYTHON=/path/to/python)
endif
VERSION := $(shell "$(INTERPRETER)" -c 'import sys; print("%d.%d" % sys.version_info[:2])')

# A .venv of another version is left as it is.
OTHER_VERSION := $(filter-out .venv/lib/python$(VERSION),$(wildcard .venv/lib/python*))
VENV := $(if $(OTHER_VERSION),.venv-$(VERSION),.venv)
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n auto
PEER_TESTS := tests/peers tests/xla
SLOW_TESTS := tests/backend/test_real_sizes.py tests/sweeps/test_cluster.py tests/sweeps/test_distributed.py \
	tests/trainer/test_shipped_specs.py

.PHONY: demo test test-slow test-peers lint fuzz bench bench-accuracy python-for-peers

demo: $(VENV)/with-base
	$(BIN)/graphc display specs/iris.yaml
	$(BIN)/graphc train specs/iris.yaml -o $(VENV)/iris.safetensors

test: $(VENV)/with-test
	$(PYTEST) $(addprefix --ignore=,$(SLOW_TESTS) $(PEER_TESTS))

test-slow: $(VENV)/with-test
	$(PYTEST) $(SLOW_TESTS)

test-peers: python-for-peers $(VENV)/with-test $(VENV)/with-peers
	$(PYTEST) $(PEER_TESTS)

lint: $(VENV)/with-test $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For ten minutes, on fresh seeds. `make fuzz OPTIONS=--help` lists the options.
fuzz: $(VENV)/with-xla
	$(BIN)/python -m fuzz $(OPTIONS)

bench: python-for-peers $(VENV)/with-bench $(if $(SUITES),,bench-accuracy)
	$(BIN)/python -m benchmarks $(SUITES)
	$(BIN)/python -m benchmarks --report

bench-accuracy: python-for-peers
	$(MAKE) .venv-accuracy/with-bench-accuracy VENV=.venv-accuracy
	.venv-accuracy/bin/python -m benchmarks.accuracy
	.venv-accuracy/bin/python -m benchmarks.forecasts

# This check and the pin in .python-version can go once ONNX Runtime has a build for Python 3.15.
python-for-peers:
ifneq ($(VERSION),3.14)
	@echo "error: this needs ONNX Runtime (onnxruntime), which has no build for Python $(VERSION) yet" >&2
	@echo "help: install Python 3.14, and run \`make $(MAKECMDGOALS) PYTHON=python3.14\`" >&2
	@exit 1
endif

$(BIN)/python:
	"$(INTERPRETER)" -m venv $(VENV)

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := engine layers optimizers callbacks

.PHONY: demo test test-all lint typed-tree

demo: $(VENV)/.installed
	$(BIN)/python -m toolkit.examples.mnist

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n auto

lint: $(VENV)/.installed-dev typed-tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/typed && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml -p toolkit

# mypy and editors do not follow setuptools' package-dir mapping, so they get the installed layout as links.
typed-tree:
	@mkdir -p build/typed/toolkit
	@find build/typed/toolkit -xtype l -delete
	@ln -sfn $(abspath $(filter-out %/__pycache__,$(wildcard toolkit/*)) $(PACKAGES)) build/typed/toolkit/

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST_RAY := $(shell sed -n 's/.*"ray\[tune\]>=\([0-9.]*\),.*/\1/p' pyproject.toml)

.PHONY: demo test test-slow test-oldest-ray lint

demo: $(VENV)/.installed
	$(BIN)/dabo demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -m "not slow"

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -m slow --timeout 900

test-oldest-ray:
	$(MAKE) VENV=$(VENV)-oldest-ray PINS="ray==$(OLDEST_RAY)" test test-slow

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy dabo train.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]" $(PINS)
	touch $@ $(VENV)/.installed

SHELL := bash
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(shell sed -n '/^dependencies/,/^]/s/ *"\([a-z0-9-]*\)[^>]*>=\([0-9.]*\).*/\1==\2/p' pyproject.toml)
OLDEST_TESTS := tests/schedulers tests/release tests/method/test_log_tables.py tests/training/test_pipeline.py

# Of pip's hundreds of lines, show the large files and the last two stages. Errors always show.
PIP_PROGRESS := ^(Downloading|Using cached) .*[MG]B\)|^Installing collected packages|^Successfully installed
install = set -o pipefail; $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt --editable $(1) \
	| grep --line-buffered -oE '$(PIP_PROGRESS)'

.PHONY: demo test test-slow test-oldest lint

demo: $(VENV)/.installed
	$(BIN)/dabo demo

test: $(VENV)/.installed-dev
	@echo "Running the tests: about five minutes on two cores."
	$(BIN)/pytest -m "not slow" --numprocesses 2 --dist loadfile

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -m slow --timeout 900

# The oldest version of every dependency. The frameworks that other tests need want newer ones.
test-oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	$(VENV)-oldest/bin/python -m pip install --quiet --editable . $(OLDEST) pytest pytest-timeout hypothesis
	$(VENV)-oldest/bin/pytest -m "not slow" $(OLDEST_TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy dabo train.py

$(BIN)/python:
	@echo "Creating a virtual environment in $(VENV)."
	@$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing DABO with PyTorch and Ray into $(VENV): about 3 GB and four minutes, the first time only."
	@$(call install,.)
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing DABO with PyTorch, Ray and the test tools into $(VENV): about 3 GB and four minutes, the first time only."
	@$(call install,".[dev]")
	@touch $@ $(VENV)/.installed

PYTHON ?= python3
BIN := .venv/bin

.PHONY: repro ui setup test test-long lint

repro:  ## Run the default pipeline
	@PYTHONPATH=src $(PYTHON) -m whosthat.bootstrap pipeline web
	@$(BIN)/whosthat run

ui:  ## Compare runs in MLflow
	@PYTHONPATH=src $(PYTHON) -m whosthat.bootstrap pipeline web
	@$(BIN)/whosthat ui

setup:  ## Create .venv with the pipeline and the development tools
	@PYTHONPATH=src $(PYTHON) -m whosthat.bootstrap pipeline web dev

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: lint  ## Lint, types, import rules and the quick tests
	$(BIN)/pytest -q -n 2 --dist worksteal

test-long: setup  ## Kills, sweeps, installs and the real data hashes
	$(BIN)/pytest -q -m long -n 2 --dist worksteal

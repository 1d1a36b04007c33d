PYTHON ?= python3
BIN := .venv/bin
STARTER := src/whosthat/pipeline/starter

.PHONY: repro ui setup test test-long lint starter

repro:  ## Run the default pipeline
	@PYTHONPATH=src $(PYTHON) -m whosthat.bootstrap pipeline web
	@$(BIN)/whosthat run

ui:  ## Compare runs in MLflow
	@PYTHONPATH=src $(PYTHON) -m whosthat.bootstrap pipeline web
	@$(BIN)/whosthat ui

setup:  ## Create .venv with the pipeline and the development tools
	@PYTHONPATH=src $(PYTHON) -m whosthat.bootstrap pipeline web dev

starter:  ## Copy this repository's own files to those that `whosthat init` writes
	cp dvc.yaml $(STARTER)/stages.yaml
	cp data/species.csv .dvc/plots/by_run.json $(STARTER)
	cp params.yaml $(STARTER)/pokemon.yaml
	cp .gitignore $(STARTER)/pokemon.gitignore
	cp .dvcignore $(STARTER)/dvcignore

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: lint  ## Lint, types, import rules and the quick tests
	$(BIN)/pytest -q -n 2 --dist worksteal

test-long: setup  ## Kills, sweeps, installs and the real data hashes
	$(BIN)/pytest -q -m long -n 2 --dist worksteal

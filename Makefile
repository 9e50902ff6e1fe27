PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: lab test test-all lint chapters

lab: .venv/.installed  ## Open the book in JupyterLab
	$(BIN)/kgtutor lab

test: .venv/.installed-dev  ## Run every test and every chapter
	$(BIN)/python -m pytest -n 2 --dist loadscope --no-loadscope-reorder

test-all: .venv/.installed-dev  ## Also the solved chapters, the run without DGL, and the web book
	$(BIN)/python -m pytest -n 2 --dist loadscope --no-loadscope-reorder -m "full or not full"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chapters: .venv/.installed-dev  ## Regenerate each notebook from its .py
	$(BIN)/python tools/chapters.py sync

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -e .
	-$(BIN)/kgtutor install-dgl
	touch $@

.venv/.installed-dev: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -e ".[dev]"
	-$(BIN)/kgtutor install-dgl
	touch $@ .venv/.installed

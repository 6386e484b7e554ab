PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.lab ## Open JupyterLab on the first lesson
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) $(wildcard notebooks/01-*.ipynb)

test: $(VENV)/.dev .tools/ipykernel-6.29 $(if $(shell command -v npm),.tools/agents/.installed)
	$(BIN)/pytest -n 3 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

# Hosted notebooks still run this kernel, so the kernel tests run on it too.
.tools/ipykernel-6.29: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $@ 'ipykernel==6.29.*'

# Without Node, the tests of the agent programs are skipped, and say so.
.tools/agents/.installed: tests/agents/package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --silent --no-audit --no-fund --no-package-lock
	@touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
JS_BIN := .tools/js/node_modules/.bin

.PHONY: demo test lint lint-js format-js bench

demo: $(VENV)/.lab ## Open JupyterLab on the first lesson
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) $(wildcard notebooks/01-*.ipynb)

test: $(VENV)/.dev .tools/ipykernel-6.29 $(if $(shell command -v npm),.tools/agents/.installed)
	$(BIN)/pytest -n 3 $(ARGS)

lint: $(VENV)/.dev lint-js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-js: .tools/js/.installed
	$(JS_BIN)/biome check --error-on-warnings .
	$(JS_BIN)/tsc --project .

format-js: .tools/js/.installed
	$(JS_BIN)/biome check --write .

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

.tools/js/.installed: package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --silent --no-audit --no-fund --no-package-lock --include=dev
	@touch $@

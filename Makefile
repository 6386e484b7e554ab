PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
JS_BIN := .tools/js/node_modules/.bin

HOSTS := $(foreach host,binder colab databricks lowest,.tools/hosts/$(host)/.installed)

.PHONY: demo test test-model test-windows lint lint-js format-js labextension lint-labextension bench

demo: $(VENV)/.lab ## Open JupyterLab on the first lesson
	JUPYTER_PATH="$(CURDIR)/labextension/built$${JUPYTER_PATH:+:$$JUPYTER_PATH}" $(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) $(wildcard notebooks/01-*.ipynb)

test: $(VENV)/.dev $(HOSTS) $(if $(shell command -v npm),.tools/agents/.installed)
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

test-model: $(VENV)/.dev .tools/llama/bin/llama-server .tools/model.gguf ## Needs micromamba, and downloads 750 MB
	$(BIN)/pytest tests/real_model/check_answers.py --timeout 900 $(ARGS)

test-windows: $(VENV)/.dev ## Needs Debian's wine and binutils-mingw-w64, and micromamba
	UV=$(BIN)/uv tests/hosts/wine.sh $(ARGS)

lint: $(VENV)/.dev lint-js lint-labextension
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-js: .tools/js/.installed
	$(JS_BIN)/biome check --error-on-warnings .
	$(JS_BIN)/tsc --project .

format-js: .tools/js/.installed
	$(JS_BIN)/biome check --write .

labextension: .tools/labextension/.installed ## Build the JupyterLab extension, whose built files are committed
	node labextension/build.js labextension/built

lint-labextension: .tools/js/.installed .tools/labextension/.installed
	$(JS_BIN)/tsc --project labextension
	node labextension/build.js .tools/labextension/built
	@diff -rq labextension/built .tools/labextension/built || { echo 'Run `make labextension`, and commit the result.'; exit 1; }

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

# The kernel tests also run on the packages of hosted notebooks. If we would move one of those, this fails.
.tools/hosts/%/.installed: tests/hosts/%.txt pyproject.toml | $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirement $< --editable .
	@touch $@

.tools/hosts/lowest/.installed: pyproject.toml | $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --resolution lowest-direct --editable '.[serve]'
	@touch $@

.tools/llama/bin/llama-server:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/llama --channel conda-forge 'llama.cpp=*=cpu*'

.tools/model.gguf: | $(VENV)/.dev
	$(BIN)/uv pip install --quiet --python $(BIN)/python gguf huggingface-hub
	$(BIN)/python -m tests.real_model.gguf_file HuggingFaceTB/SmolLM2-360M-Instruct $@.part
	mv $@.part $@

# Without Node, the tests of the agent programs are skipped, and say so.
.tools/agents/.installed: tests/agents/package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --silent --no-audit --no-fund --no-package-lock
	@touch $@

.tools/labextension/.installed: labextension/package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --silent --no-audit --no-fund --no-package-lock --include=dev
	@touch $@

.tools/js/.installed: package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --silent --no-audit --no-fund --no-package-lock --include=dev
	@touch $@

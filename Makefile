PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
NPM_PROJECTS := tests tests/native examples/expo

.PHONY: demo test lint bench soak npm-packages

# Each target sets up what it needs in .venv. ARGS is passed on, as in: make demo ARGS="--port 9000"

demo: .venv/with-demo
	@exec $(BIN)/wakeline demo $(ARGS)

test: .venv/with-test $(if $(shell command -v npm),npm-packages)
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: .venv/with-test .venv/with-lint tests/node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --prefix tests --silent types

bench: .venv/with-test .venv/with-bench tests/native/node_modules/.installed
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/with-test
	$(BIN)/python -m tests.soak $(ARGS)

npm-packages: $(NPM_PROJECTS:=/node_modules/.installed)

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Wakeline needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml constraints.txt | .venv/bin/pip
	$(INSTALL) '.[$*]'
	@touch $@

%/node_modules/.installed: %/package.json
	cd $* && npm install --no-package-lock --no-audit --no-fund
	@touch $@

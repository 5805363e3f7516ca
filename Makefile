# Each target does its own set-up. All it takes is make and Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# Options for the command behind a target, as in `make serve ARGS="--port 9000"`.
ARGS ?=
# The service's tests mostly wait, so this pays even on two cores. With 0 they run one by one.
TEST_PROCESSES ?= 3

.PHONY: help install demo serve test test-all lint openapi lock bench

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1:\2/p' Makefile | awk -F: '{ printf "make %-9s %s\n", $$1, $$2 }'

install: .venv/installed ## Install the locked versions into .venv

demo: install ## Run both studies over HTTP, and write their reports to mixwell-demo/
	@$(BIN)/mixwell demo $(ARGS)

serve: install ## Run the service until Ctrl-C
	@$(BIN)/mixwell serve $(ARGS)

test: install ## Run the quick tests that need nothing more
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist loadfile $(ARGS)

test-all: ## Also run the slow tests, and those that need Chromium, curl, jq, SeaweedFS or MIXWELL_CASES
	$(MAKE) test ARGS='--all $(ARGS)'

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: install ## Write openapi/openapi.json
	$(BIN)/python -m mixwell_service.api.app > openapi/openapi.json

lock: $(BIN)/uv ## Write requirements.lock from pyproject.toml; ARGS=--upgrade moves the pins
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --extra dev \
		--custom-compile-command "make lock" --output-file requirements.lock $(ARGS)

bench: install .venv-peers/installed ## Compare speed with other samplers
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Mixwell needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || \
		{ echo "$(PYTHON) cannot make a virtual environment. On Debian or Ubuntu: apt install python3-venv"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock uv

.venv/installed: requirements.lock pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --requirement requirements.lock --editable .
	@touch $@

.venv-peers/installed: benchmarks/peers/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python .venv .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers --requirement $<
	@touch $@

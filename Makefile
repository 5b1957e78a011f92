# Each target sets up what it needs: uv, Python 3.12, the pinned environment and system packages.
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist worksteal --strict-markers

.PHONY: setup setup-slow demo quick test test-slow test-all test-host lint benchmark pins

demo: setup
	$(BIN)/runner demo

# tests/tiers.py says which test is in which tier.
quick: .venv/installed
	$(PYTEST) -n 2 -m quick $(ARGS)

test: setup
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: setup-slow
	$(PYTEST) -m "slow and not long" $(ARGS)

test-all: setup-slow
	$(PYTEST) $(ARGS)

# Boots a virtual machine, so it needs root and is no part of CI.
test-host: setup
	$(BIN)/python -m tests.host $(ARGS)

benchmark: setup
	$(BIN)/python -m tests.speed $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Someone who can't install packages is told which are missing, and goes on if the jail works without them.
setup: .venv/installed
	@$(BIN)/python -m compileall -q -x examples episodes runner sandbox versions viewer
	$(BIN)/runner doctor --fix || $(BIN)/runner doctor

setup-slow: setup
	sh .ci/get-test-programs

# Run after changing dependencies in pyproject.toml.
pins: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.12 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements.txt

.venv/installed: requirements.txt pyproject.toml hatch_build.py | $(UV)
	$(UV) venv --quiet --allow-existing --python 3.12 .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	touch $@

.tools/bin/uv:
	sh .ci/get-uv

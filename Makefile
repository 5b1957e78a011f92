# Each target sets up what it needs: uv, Python 3.12, the pinned environment and system packages.
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin

.PHONY: setup demo test lint benchmark pins

demo: setup
	$(BIN)/runner demo

test: setup
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

benchmark: setup
	$(BIN)/python -m tests.speed $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed
	@$(BIN)/python -m compileall -q -x examples episodes runner sandbox versions viewer
	$(BIN)/runner doctor --fix

# Run after changing dependencies in pyproject.toml.
pins: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.12 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements.txt

.venv/installed: requirements.txt pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python 3.12 .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	touch $@

.tools/bin/uv:
	sh .ci/get-uv

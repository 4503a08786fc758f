PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-hosts lint bench bench-data

demo: .venv/installed
	@$(BIN)/backstory demo

test: .venv/installed
	$(BIN)/pytest -n auto

# The tests that need servers, a browser, a model or the agent programs; see CONTRIBUTING.md.
test-slow: .venv/installed
	$(BIN)/pytest -n auto --dist loadfile -m slow

# The agent programs that CI has no time for.
test-hosts: .venv/installed
	.ci/install-hosts --extra
	$(BIN)/pytest -m slow tests/hosts/extra_hosts.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python benchmarks/all.py $(if $(DATA),--data $(DATA))

bench-data: .venv/installed
	$(BIN)/python benchmarks/download_data.py $(DATA)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@

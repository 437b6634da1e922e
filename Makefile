PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
export OPENBLAS_NUM_THREADS := 1

.PHONY: demo test test-slow lint bench bench-reading

demo: $(READY)
	$(BIN)/trimtab demo

test: $(READY)
	$(BIN)/pytest -q -n 3 -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest -q -n 2 -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python benchmarks/plans.py $(ARGS)

bench-reading: $(READY)
	$(BIN)/python benchmarks/reading.py $(ARGS)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test soak lint benchmark accuracy

install: .venv/installed

demo: .venv/installed
	$(BIN)/crashcast demo --stay

test: .venv/developing
	$(BIN)/pytest -n 2

soak: .venv/developing
	SOAK=1 $(BIN)/pytest -n 2 tests/detector/daemon -k "kills or flat or thousands"

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/developing
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.speed

accuracy: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.accuracy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/developing: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --group dev
	touch $@

PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv-floors

.PHONY: demo test test-all floors lint bench oracle

demo: .venv/.base
	$(BIN)/jnovelty demo

# One BLAS thread a worker: idle ones spin, and take the other worker's core.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --no-loadscope-reorder

test: .venv/.dev
	$(PYTEST) --dist loadfile -m 'not slow'

test-all: test
	$(PYTEST) --dist worksteal -m slow

# The tests, with each dependency at the lowest version that pyproject.toml allows.
# To pick some: make floors TESTS='tests/export -k int8'
floors: $(FLOORS)/.installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(FLOORS)/bin/pytest $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Adds PyTorch, with which the tests also compare the encoder with transformers' BERT.
oracle: .venv/.oracle

# Options go in BENCH, as in: make bench BENCH=--quick
bench: .venv/.bench
	$(BIN)/python benchmarks/speed.py $(BENCH)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jnovelty needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev .venv/.oracle .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@ .venv/.base

$(FLOORS)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/pip install --quiet uv
	$(FLOORS)/bin/uv pip install --quiet --python $(FLOORS) --resolution lowest-direct --editable '.[dev,vision]'
	@touch $@

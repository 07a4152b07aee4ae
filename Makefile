PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install train test test-slow test-cluster lint peers

# A stamp file for each set of packages, so that they are installed once.
$(VENV)/installed: setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

install: $(VENV)/installed

train: $(VENV)/installed
	$(BIN)/keras-a3c train --preset=pong $(FLAGS)

PYTEST := $(BIN)/pytest --numprocesses=2 --dist=worksteal --ignore=tests/cluster

# The quick tests, of every package.
test: $(VENV)/installed-dev
	$(PYTEST) -m "not slow" $(FLAGS)

# Whole runs, kills, and convergence.
test-slow: $(VENV)/installed-dev
	$(PYTEST) -m slow $(FLAGS)

# A Ray head and worker in network namespaces. Skips, and says why, where those cannot be made.
test-cluster: $(VENV)/installed-dev
	$(BIN)/pytest -rs tests/cluster $(FLAGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The trainers that benchmarks compare with, kept apart because they need PyTorch.
.venv-peers/installed: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@

peers: .venv-peers/installed $(VENV)/installed-dev

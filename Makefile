# Each target builds the virtual environment that it needs, once.
PYTHON ?= python3
VENV ?= .venv
DEV := $(VENV)/bin

.PHONY: demo test lint examples check

demo: .venv-demo/ready
	.venv-demo/bin/hingejax sweep --demo --out=out/demo

test: $(VENV)/ready
	$(DEV)/pytest -n 2

lint: $(VENV)/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy

examples: $(VENV)/ready
	$(DEV)/python -m experiments.ng --quick --out=out/quick/ng
	$(DEV)/python -m experiments.moore_denero --quick --out=out/quick/moore_denero
	$(DEV)/python -m experiments.tune_strengths --quick --out=out/quick/tune_strengths
	PATH="$(CURDIR)/$(DEV):$$PATH" jupyter execute notebooks/*.ipynb

check: lint test examples

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable '.[demo]'
	touch $@

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(DEV)/pip install --quiet --editable '.[dev]'
	touch $@

# Each target builds the virtual environment that it needs, and the kernel whenever its C++ changes.
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
KERNEL := $(wildcard hingejax/_kernel/*pp) hingejax/_kernel/CMakeLists.txt
# The name holds the build's options, so that a change of them builds again.
READY := $(VENV)/ready$(HINGEJAX_STRICT:%=-strict-%)

.PHONY: demo install test test-no-kernel test-optimized test-sanitized lint docs examples check

demo:
	$(MAKE) install VENV=.venv-demo EXTRAS=demo
	.venv-demo/bin/hingejax sweep --demo --out=out/demo

install: $(READY)

test: $(READY)
	$(BIN)/pytest -n 2

test-no-kernel: $(READY)
	HINGEJAX_NO_KERNEL=1 $(BIN)/pytest -n 2 tests/solvers/test_optimum.py tests/fitting/test_interface.py \
		tests/solvers/test_generalized_linear.py

# The other tests turn XLA's optimization off; see conftest.py.
test-optimized: $(READY)
	XLA_FLAGS= $(BIN)/pytest -n 2 tests/fitting/test_kernel_callback.py tests/problem/test_properties.py \
		tests/fitting/test_interface.py -k "callback or properties or solve_"

# Python itself is not built with AddressSanitizer, so GCC's runtime must be loaded before it.
test-sanitized:
	HINGEJAX_SANITIZE=ON $(MAKE) install VENV=.venv-sanitized EXTRAS=test
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 .venv-sanitized/bin/pytest -n 2 --capture=sys \
		tests/kernel/test_kernel_binding.py tests/kernel/test_kernel_loops.py tests/cpu/test_kernel_solvers.py \
		-k "not jax"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(filter %pp,$(KERNEL))
	$(BIN)/mypy

docs: $(READY)
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs out/docs

examples: $(READY)
	$(BIN)/python -m experiments.ng --quick --out=out/quick/ng
	$(BIN)/python -m experiments.moore_denero --quick --out=out/quick/moore_denero
	$(BIN)/python -m experiments.tune_strengths --quick --out=out/quick/tune_strengths
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute notebooks/*.ipynb

check: lint docs test examples

# The build's tools and its directory stay in the environment, so a rebuild does only what changed.
# setuptools and pybind11 build the dependencies that come without a wheel.
$(VENV)/tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade cmake nanobind ninja pybind11 scikit-build-core setuptools
	touch $@

# An editable install lists the packages, so a new one needs it again.
$(READY): $(VENV)/tools $(KERNEL) $(shell find hingejax -name __init__.py)
	SKBUILD_BUILD_DIR=$(VENV)/build $(BIN)/pip install --quiet --no-compile --no-build-isolation \
		--editable '.[$(EXTRAS)]'
	touch $@

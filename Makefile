PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: all build lint test test-full gpu-packages test-gpu clean

all: build
	$(BIN)/aotc inspect

build: $(VENV)/installed
	$(BIN)/aotc build

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -n auto --dist loadfile

# The tests with a heavy set-up.
test-full: $(VENV)-full/sources
	$(VENV)-full/bin/pytest tests/full

# All that the GPU tests need. Copy build/ and tests/gpu/ to run them on another machine.
gpu-packages: build
	$(BIN)/aotc build -m tests/gpu/kernels -o build

test-gpu: gpu-packages
	$(BIN)/pytest tests/gpu

clean:
	rm -rf $(VENV) $(VENV)-full build

# PyTorch may pin CUDA wheels of its own, so it gets an environment apart.
$(VENV)/installed: EXTRAS := dev
$(VENV)-full/installed: EXTRAS := dev,frameworks

# Only their CUDA files are read, so their own dependencies are left out.
$(VENV)-full/sources: $(VENV)-full/installed tests/full/sources.txt
	$(VENV)-full/bin/pip install --quiet --no-deps --target $@.new -r tests/full/sources.txt
	rm -rf $@ && mv $@.new $@

%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TOOLS := $(abspath $(VENV)-tools)
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
EMULATORS := $(shell command -v wine >/dev/null && command -v qemu-aarch64)
CONDA_CREATE = $(CONDA) create --quiet --yes --override-channels -c conda-forge --prefix

# The other Pythons that a generated package is tested on.
PYTHONS := OLDEST NEWEST FREE_THREADED
$(VENV)-python/OLDEST: PACKAGE := python=3.10
$(VENV)-python/NEWEST: PACKAGE := python
$(VENV)-python/FREE_THREADED: PACKAGE := python-freethreading

# CUDA sources are left as they are: tests name their lines, and want them as people write them.
C_SOURCES := $(shell find aotc/ptx native tests benchmarks -name '*.[ch]' -o -name '*.cpp')

.PHONY: all build format lint test test-full test-cu12 test-frameworks test-platforms gpu-kit test-gpu clean

all: build
	$(BIN)/aotc inspect

build: $(VENV)/installed
	$(BIN)/aotc build

format: $(VENV)/installed
	$(BIN)/clang-format -i $(C_SOURCES)
	$(BIN)/ruff format .

lint: $(VENV)/installed
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -n auto --dist loadfile

# The tests with a heavy set-up.
test-full: gpu-kit test-frameworks $(VENV)-full/sources \
		$(if $(CONDA),$(TOOLS)/installed $(PYTHONS:%=$(VENV)-python/%))
	WEED=$(TOOLS)/bin/weed ACTIONLINT=$(TOOLS)/bin/actionlint \
		$(foreach name,$(PYTHONS),PYTHON_$(name)=$(abspath $(VENV)-python/$(name))/bin/python) \
		$(VENV)-full/bin/pytest -rs -n auto --dist loadfile tests/full
	$(if $(CONDA),$(MAKE) test-cu12,@echo "Skipped test-cu12: its nvcc needs micromamba or conda")
	$(if $(and $(CONDA),$(EMULATORS)),$(MAKE) test-platforms,@echo "Skipped test-platforms: it needs Wine and QEMU as well as micromamba or conda")

# The CUDA builds of PyTorch, JAX, numba-cuda and cuda.core, on the test driver.
test-frameworks: gpu-kit $(VENV)-cuda/installed
	$(VENV)-cuda/bin/pytest -rs -n auto --dist loadfile tests/frameworks

# The build, link and inspect tests again. They judge aotc by nvcc, which CUDA 12's wheels lack.
test-cu12: $(VENV)-cu12/installed $(TOOLS)/installed
	CUDACXX=$(TOOLS)/bin/nvcc $(VENV)-cu12/bin/pytest -rs -n auto --dist loadfile \
		tests/binary tests/cache/test_keys.py tests/loader/test_linker.py tests/scaffold \
		tests/toolchain tests/full/test_dead_variables.py tests/full/test_device_api.py \
		$(patsubst %,tests/pipeline/%.py,test_build verify/test_limits package/test_reproducible) \
		$(patsubst %,tests/report/test_%.py,coverage diff formats views)

# Windows under Wine, Arm under QEMU, and conda-forge's Python. It needs micromamba or conda, and
# the Debian packages in tests/platforms/packages.txt.
test-platforms: $(VENV)-wine/installed $(VENV)-qemu/installed $(VENV)-conda/installed
	WINEPREFIX=$(abspath $(VENV)-wine) QEMU_PYTHON=$(abspath $(VENV)-qemu) \
		CONDA_PYTHON=$(abspath $(VENV)-conda) \
		$(VENV)-full/bin/pytest -n auto --dist loadgroup tests/platforms/test_hosts.py

# All that a GPU machine with no network needs, in build/gpu-kit. It is built by CUDA 13.0, whose
# PTX and links any R580 driver takes.
KIT_PYTHONS ?= 3.11 3.12
gpu-kit: $(VENV)-cu130/installed
	$(VENV)-cu130/bin/python -m tests.gpu_kit.pack build --pythons $(KIT_PYTHONS)

test-gpu: gpu-kit
	$(PYTHON) build/gpu-kit/run.py --report build/gpu-report.md

clean:
	rm -rf $(VENV) $(VENV)-* build aotc/runtime/fast_path/_cache_* aotc/runtime/backends/cpu/runtime.*

# PyTorch may pin CUDA wheels of its own, so each release of it gets an environment apart.
$(VENV)/installed: EXTRAS := dev
$(VENV)-full/installed: EXTRAS := dev,cpu,frameworks,cluster,s3,triton
$(VENV)-full/installed: PINS := auditwheel patchelf pyinstaller uv
$(VENV)-cuda/installed: tests/frameworks/requirements.txt
$(VENV)-cuda/installed: PINS := --no-compile -r tests/frameworks/requirements.txt
$(VENV)-cu12/installed: EXTRAS := dev,cu12
$(VENV)-cu130/installed: EXTRAS := triton
$(VENV)-cu130/installed: PINS := numpy $(patsubst %,"%==13.0.*",cuda-toolkit[nvcc] cuda-python nvidia-nvjitlink)

$(TOOLS)/installed: tests/full/tools.txt
	$(if $(CONDA),,$(error The programs in $< need micromamba or conda))
	rm -rf $(TOOLS)
	$(CONDA_CREATE) $(TOOLS) --file $<
	touch $@

$(VENV)-wine/installed $(VENV)-qemu/installed $(VENV)-conda/installed: $(VENV)-%/installed: \
		tests/platforms/setup_%.sh tests/platforms/wheels.py | $(VENV)-full/installed
	$< $(abspath $(@D)) $(VENV)-full/bin/python $(CONDA)
	touch $@

$(VENV)-python/%:
	$(CONDA_CREATE) $(abspath $@) $(PACKAGE) || (rm -rf $@ && false)

# Only their CUDA files are read, so their own dependencies are left out.
$(VENV)-full/sources: $(VENV)-full/installed tests/full/sources.txt
	$(VENV)-full/bin/pip install --quiet --no-deps --target $@.new -r tests/full/sources.txt
	rm -rf $@ && mv $@.new $@

%/installed: pyproject.toml hatch_build.py $(shell find native aotc/ptx -name '*.[ch]')
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --editable ".$(if $(EXTRAS),[$(EXTRAS)])" $(PINS)
	touch $@

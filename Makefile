# Each target sets up what it needs in .venv. With PYTHON=..., it uses that environment instead and
# installs nothing there. ARGS goes to pytest, the benchmark, CMake or the linters.
.PHONY: build demo test test-install newest-nvcc stress bench calibrate lint format clean
.NOTPARALLEL:

ifeq ($(PYTHON),)
override PYTHON := .venv/bin/python
needs = .venv/$(1).installed
BUILD := $(PYTHON) -m scripts.build --fetch-compiler
else
BUILD := $(PYTHON) -m scripts.build
endif

build: $(call needs,build)
	$(BUILD)

demo: build
	$(PYTHON) -m torch_tcmm
	$(PYTHON) -m examples.demo

test: $(call needs,build) $(call needs,test)
	$(BUILD) tcmm tcmm_tests tcmm_estimates
	build/tcmm_tests
	$(PYTHON) -m pytest $(ARGS)

test-install: build $(call needs,test)
	TCMM_TEST_INSTALL=1 $(PYTHON) -m pytest tests/install $(ARGS)

newest-nvcc: $(call needs,build)
	$(PYTHON) -m scripts.newest_nvcc $(ARGS)

stress: build $(call needs,test)
	$(PYTHON) -m tests.stress $(ARGS)

bench: build $(call needs,bench)
	$(PYTHON) -m bench $(ARGS)

calibrate: $(call needs,build) $(call needs,bench)
	$(BUILD) tcmm_measure tcmm_estimates

lint: $(call needs,build) $(call needs,lint)
	$(BUILD) tcmm_plan
	$(PYTHON) -m scripts.lint $(ARGS)

format: $(call needs,lint)
	$(PYTHON) -m scripts.lint --fix ruff clang-format

clean:
	rm -rf build dist torch_tcmm/lib torch_tcmm/include *.egg-info

.venv/bin/python:
	python3 -m venv .venv

.venv/%.installed: scripts/requirements/%.txt | .venv/bin/python
	.venv/bin/python -m pip install --disable-pip-version-check -r $<
	touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0 torchvision==0.28.0
PYTEST := pytest -n 2 --dist loadfile
LOWEST := build/lowest
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-bounds test-lowest lint install install-dev

demo: install
	$(BIN)/nctr demo

test: install-dev
	$(BIN)/$(PYTEST) $(ARGS)

# numba's cache does not tell kernels with bounds checks from those without, so these get a cache of their own.
test-bounds: install-dev
	rm -rf build/bounds
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(CURDIR)/build/bounds $(BIN)/$(PYTEST) -m bounds $(ARGS)

# Each `name>=version` in setup.cfg, at exactly that version. PyTorch stays, since its old builds take gigabytes.
test-lowest: $(LOWEST)/.installed
	rm -rf $(LOWEST)/kernels
	NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/kernels $(LOWEST)/bin/$(PYTEST) -m 'not slow' $(ARGS)

$(LOWEST)/.installed: setup.cfg
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -nE '/^ +torch>/d; s/^ +([A-Za-z0-9_-]+)>=([0-9.]+)$$/\1==\2/p' setup.cfg > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/lowest.txt $(TORCH) \
		--editable '.[train,cluster]' hypothesis py_dempster_shafer pytest pytest-xdist
	touch $@

lint: install-dev build/typecheck
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/.installed $(VENV)/.kernels
install-dev: install $(VENV)/.installed-dev

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet $(TORCH) --editable '.[train,bench,cluster,dev]'
	touch $@

# numba keeps a cached kernel when one that it calls from another file changes.
$(VENV)/.kernels: $(shell find engine -name '*.py') | $(BIN)/pip
	find engine tools -name '*.nb[ic]' -delete
	touch $@

# mypy cannot follow setup.cfg's package_dir, so it is shown the installed layout through links.
build/typecheck:
	mkdir -p $@/nctr
	cd $@/nctr && ln -s ../../../package/*.py ../../../engine ../../../adapters ../../../models_onnx ../../../tools .

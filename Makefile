PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0 torchvision==0.28.0
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint install install-dev

demo: install
	$(BIN)/nctr demo

test: install-dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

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

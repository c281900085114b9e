# docs/install.md describes these targets.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(PYTHON_VERSION)
VENV ?= .venv
JOBS ?= 2
UV ?= .tools/bin/uv
VERSIONS ?= --constraints requirements.lock
BIN := $(VENV)/bin

# PyTorch's CUDA libraries are large enough to exceed uv's default of 30 seconds.
export UV_HTTP_TIMEOUT ?= 300

.PHONY: install install-dev browser demo test test-latest lint lock

install: $(VENV)/.installed
install-dev: $(VENV)/.installed-dev

# Outside the checkout, pyenv ignores .python-version, which may name a version that only uv can provide.
.tools/bin/uv:
	cd / && python3 -m venv --clear "$(CURDIR)/.tools"
	.tools/bin/python -m pip install --quiet "uv~=0.14.0"

# faiss-gpu overwrites faiss-cpu's files, so it is installed again in case faiss-cpu was just upgraded.
$(VENV)/.installed-dev: EXTRAS := [dev]
$(VENV)/.installed $(VENV)/.installed-dev: pyproject.toml requirements.lock .python-version | $(UV)
	$(BIN)/python --version 2>/dev/null | grep -qF " $(PYTHON_VERSION)." \
		|| $(UV) venv --quiet --clear --seed --python $(PYTHON) $(VENV)
	$(UV) pip install --python $(BIN)/python --compile-bytecode $(VERSIONS) --editable ".$(EXTRAS)"
	@faiss_gpu=$$($(UV) pip freeze --quiet --python $(BIN)/python | grep '^faiss-gpu=='); \
		[ -z "$$faiss_gpu" ] || $(UV) pip install --python $(BIN)/python --no-deps --reinstall "$$faiss_gpu"
	@touch $@

# The report's tests need Chromium or Chrome on PATH, and skip without it. This installs Debian's, as root.
browser:
	command -v chromium || (apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium)

demo: install
	$(BIN)/grace demo

# One thread for each process: most tests use tensors that are too small to gain from more.
test: install-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile

test-latest:
	rm -rf .venv-latest
	$(MAKE) test VENV=.venv-latest VERSIONS=--upgrade

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Keeps the pins that still satisfy pyproject.toml. UPGRADE=1 moves every pin to its newest release.
lock: | $(UV)
	$(UV) pip compile --quiet --universal --all-extras --no-annotate --python-version $(PYTHON_VERSION) \
		--custom-compile-command "make lock" $(if $(UPGRADE),--upgrade) --output-file requirements.lock pyproject.toml

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: help demo serve test lock

help:
	@echo "make demo    try nax-app against a local stand-in for GitHub"
	@echo "make serve   start the server"
	@echo "make test    lint, check types and layers, run the tests"
	@echo "make lock    pin the newest versions that pyproject.toml allows"

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "nax-app needs Python 3.11 or newer. Name one: make PYTHON=python3.11 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/nax-app demo

serve: $(INSTALLED)
	$(BIN)/nax-app serve

test: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto

# `pip list` writes name==version only, where `pip freeze` may write an address or a path.
lock:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch"; \
	"$$scratch/bin/pip" install --quiet --disable-pip-version-check --no-compile '.[dev]'; \
	echo '# Written by `make lock` from pyproject.toml.' > "$$scratch/pins"; \
	"$$scratch/bin/pip" list --disable-pip-version-check --format freeze \
		--exclude nax-app --exclude pip --exclude setuptools >> "$$scratch/pins"; \
	cp "$$scratch/pins" constraints.txt

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: help demo serve check test lint chaos bench lock

help:
	@echo "make demo    try nax-app against a local stand-in for GitHub"
	@echo "make serve   start the server"
	@echo "make check   the linters, and the tests that need no PostgreSQL, browser or act"
	@echo "make test    the linters and all the tests"
	@echo "make lint    check style, types and layers"
	@echo "make chaos   1,000 decisions through crashes and faults, on SQLite and PostgreSQL"
	@echo "make bench   speed and cost, beside GitHub's floor; needs wrk"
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

# The linters run beside the tests. Their output is shown only if they fail, as it would bury pytest's summary.
lint_and_test = log=$$(mktemp); trap 'rm -f "$$log"' EXIT; \
	$(MAKE) --no-print-directory lint >"$$log" 2>&1 & linters=$$!; \
	$(BIN)/pytest -n auto $(1) $(PYTEST); tests=$$?; \
	wait $$linters && exit $$tests; cat "$$log"; exit 1

# Options go in PYTEST, such as PYTEST=--all-on-postgresql or PYTEST="-x --durations 20".
check: $(INSTALLED)
	@$(call lint_and_test,-m "not (postgresql or browser or act)")

test: $(INSTALLED)
	@$(call lint_and_test)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The address may leave out all but the host, as pg_virtualenv sets PGPORT, PGUSER and PGPASSWORD.
with_postgresql = if [ -z "$$TEST_DATABASE_URL" ] && command -v pg_virtualenv >/dev/null; then \
	TEST_DATABASE_URL=postgresql://localhost/postgres pg_virtualenv -t -o fsync=on -o log_min_messages=panic $(1); else $(1); fi

# Options go in CHAOS and BENCH, such as CHAOS="--decisions 100 --break resend" or BENCH="--only intake".
chaos: $(INSTALLED)
	$(call with_postgresql,$(BIN)/python -m bench.chaos $(CHAOS))

bench: $(INSTALLED)
	@command -v wrk >/dev/null || { echo "make bench needs wrk. On Debian: apt-get install wrk"; exit 1; }
	$(call with_postgresql,$(BIN)/python -m bench.speed $(BENCH))

# `pip list` writes name==version only, where `pip freeze` may write an address or a path.
lock:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch"; \
	"$$scratch/bin/pip" install --quiet --disable-pip-version-check --no-compile '.[dev]'; \
	echo '# Written by `make lock` from pyproject.toml.' > "$$scratch/pins"; \
	"$$scratch/bin/pip" list --disable-pip-version-check --format freeze \
		--exclude nax-app --exclude pip --exclude setuptools >> "$$scratch/pins"; \
	cp "$$scratch/pins" constraints.txt

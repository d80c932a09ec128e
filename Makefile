# Each target makes the virtual environment that it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
PYTEST_FLAGS ?= --numprocesses auto
INSTALL = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test lint constraints

demo: .venv-demo/installed
	.venv-demo/bin/valhalla audit fixtures/demo -o valhalla-pack
	.venv-demo/bin/valhalla verify valhalla-pack --source fixtures/demo

test: .venv/installed
	.venv/bin/python -m compileall -q src
	PATH="$(CURDIR)/.venv/bin:$$PATH" .venv/bin/python -m pytest $(PYTEST_FLAGS)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Moves every pin to the newest release that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/python -m pip install --quiet --editable '.[dev]'
	.venv-newest/bin/python -m pip freeze --exclude-editable > constraints.txt
	rm -r .venv-newest

.venv-demo/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) .
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) '.[dev]'
	touch $@

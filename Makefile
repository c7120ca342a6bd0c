PYTHON ?= python3
# Sandbox tests mostly wait on servers, so more workers than cores pays off.
TEST_WORKERS ?= 3

VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-fast test-node test-grafana lint format generate pins clean

demo: $(VENV)/installed-demo
	@$(BIN)/batch-autoscaler demo

test: lint
	$(BIN)/pytest -n $(TEST_WORKERS) --dist worksteal

test-fast: lint
	$(BIN)/pytest -n auto --dist worksteal -m "not server"

# A real kubelet, in private namespaces. Needs root, and installs Debian packages.
# ALL_RECIPES=1 runs every recipe, not only Celery's.
test-node: $(VENV)/installed-dev
	$(BIN)/python -m tests.node

# The dashboards' tests, with Grafana's own transformations in place of their model. Needs Node.js.
test-grafana: $(VENV)/installed-dev
	npm install --silent --ignore-scripts --prefix $(VENV)/grafana @grafana/data@13.2.3
	GRAFANA_MODULES=$(abspath $(VENV))/grafana/node_modules $(BIN)/pytest tests/dashboards

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# In this order: the chart carries copies of the dashboards.
generate: $(VENV)/installed-dev
	$(BIN)/python -m dashboards
	$(BIN)/python -m deploy.generate

pins: $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

clean:
	rm -rf $(VENV) dist

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[$*]'
	@touch $@

PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# A process for each core, with one thread each.
PYTEST = OMP_NUM_THREADS=1 CPU_CORES=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: run site test test-all lint gpu recordings capture ablation experiment byte-model

run: $(VENV)/.app  ## Set up, and serve the page
	$(BIN)/python app.py

site: $(VENV)/.site  ## Set up, export the page with a model that runs in the browser, and serve it
	$(BIN)/specviz export --site site
	$(BIN)/python -m specviz.site.server site

test: $(VENV)/.dev  ## Set up, and run all but the slow tests
	@if command -v node >/dev/null; then node --test --test-reporter=dot tests/js/*.test.js; \
	else echo "Node is not installed, so tests/js, test_replanning.py and the site's browser tests are skipped."; fi
	$(PYTEST) -m "not slow"

test-all: test  ## Those too
	$(PYTEST) -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/page_types.py
	.ci/node_modules/.bin/tsc --project .ci
	.ci/node_modules/.bin/biome ci --error-on-warnings --config-path .ci specviz/player/static specviz/ui/start.js tests/js

gpu: $(VENV)/.dev  ## Run the GPU tests, and time each backend on the GPU
	$(BIN)/pytest --noconftest tests/test_gpu.py
	$(BIN)/python -m benchmarks.gpu_costs

recordings: $(VENV)/.app  ## Remake what the page opens on and the lesson plays; needs a quiet machine
	$(BIN)/python -m benchmarks.record

capture: $(VENV)/.dev  ## Remake the README's animation
	$(BIN)/python -m benchmarks.capture

ablation: $(VENV)/.app  ## Compare parallel, chained and copying heads
	$(BIN)/python -m experiments.ablation

experiment: $(VENV)/.app  ## Compare models trained with one head and with several
	$(BIN)/python -m experiments.multitoken experiment

byte-model: $(VENV)/.app  ## Train the byte model from scratch
	$(BIN)/python -m experiments.multitoken model

$(VENV)/.app: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.site: $(VENV)/.app
	$(BIN)/pip install --editable ".[site]"
	touch $@

$(VENV)/.dev: $(VENV)/.app .ci/package.json
	$(BIN)/pip install --editable ".[dev]"
	command -v chromium-headless-shell || command -v chromium || command -v chromium-browser \
		|| command -v google-chrome || $(BIN)/playwright install chromium
	if command -v npm; then npm install --prefix .ci --no-package-lock --no-audit --no-fund; fi
	touch $@

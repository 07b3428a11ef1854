PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# Tests run side by side, so numpy's own threads would only wait for each other.
test integration: export OMP_NUM_THREADS = 1

.PHONY: demo test lint integration bench simulate serverless-wheel clean

demo: $(READY)
	$(BIN)/netbenefit demo

test: $(READY)
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each environment runs the tests that need its Spark or its scheduler.
integration: $(READY) .envs/lakehouse/ready .envs/oldest/ready .envs/airflow/ready .envs/serverless/ready
	$(BIN)/pytest -q $(addprefix tests/integration/test_,browser.py firefox.py cluster.py crashes.py install.py airflow.py)
	$(BIN)/pytest -q tests/integration/test_connect.py
	$(BIN)/pytest -q tests/integration/test_postgres.py
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal -m slow --seeds 0:1 --ignore tests/differential
	TZ=America/New_York $(BIN)/pytest -q --numprocesses 2 tests/differential --seeds 1:2
	.envs/lakehouse/bin/pytest -q $(addprefix tests/integration/test_,lakehouse.py lakehouse_differential.py out_table.py released_out_table.py s3.py s3_publishing.py)
	.envs/lakehouse/bin/pytest -q --seeds 0:1 tests/spark/test_tasks.py
	.envs/oldest/bin/pytest -q --numprocesses 2 --dist worksteal --ignore tests/analysis/test_peers.py --ignore tests/spark
	.envs/oldest/bin/pytest -q --numprocesses 2 --dist worksteal --seeds 0:1 tests/spark

bench: $(READY)
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.counting
	$(BIN)/python -m benchmarks.nightly
	$(BIN)/python -m benchmarks.silence
	$(BIN)/python -m benchmarks.many_models
	$(BIN)/python -m benchmarks.events
	$(BIN)/python -m benchmarks.data_checks
	$(BIN)/python -m benchmarks.monitor speed
	$(BIN)/python -m benchmarks.remedies

simulate: $(READY)
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.verdicts
	$(BIN)/python -m benchmarks.false_alarms
	$(BIN)/python -m benchmarks.monitor years
	$(BIN)/python -m benchmarks.monitor faults
	$(BIN)/python -m benchmarks.advice
	$(BIN)/python -m benchmarks.decisions
	$(BIN)/python -m benchmarks.markers
	$(BIN)/python -m benchmarks.new_site
	$(BIN)/python -m benchmarks.alerts
	$(BIN)/python -m benchmarks.subgroups

# For a platform that brings its own pyspark, and forbids installing another.
serverless-wheel:
	rm -rf build/serverless dist/serverless
	mkdir -p build/serverless
	cp -r netbenefit_spark README.md build/serverless
	grep -v '"pyspark>=' pyproject.toml > build/serverless/pyproject.toml
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir dist/serverless build/serverless

clean:
	rm -rf .venv .envs build dist benchmarks/data

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("error: this needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	@echo "Installing into .venv, which takes a few minutes the first time."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

.envs/%/ready: tests/integration/environments/%.txt pyproject.toml
	$(PYTHON) -m venv .envs/$*
	.envs/$*/bin/pip install --quiet --requirement $<
	@touch $@

# A client for Spark Connect that has no Spark of its own, as on a serverless platform.
.envs/serverless/ready: serverless-wheel
	$(PYTHON) -m venv --clear .envs/serverless
	.envs/serverless/bin/pip install --quiet pyspark-client dist/serverless/*.whl
	@touch $@

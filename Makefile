PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LOWEST := .cache/lowest

.PHONY: demo test lowest lint kills docs kafka bench

demo: $(VENV)/.run  ## Watch a simulated model degrade and an alert fire
	$(BIN)/mccmon demo

test: $(VENV)/.test  ## Run every test; those on real parts skip where a part is missing
	$(BIN)/pytest -n 2 --dist loadfile

lowest: $(VENV)/.test  ## Run the main job on the lowest versions that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct -o $(LOWEST)/pins.txt pyproject.toml
	$(BIN)/uv pip install --quiet --python $(LOWEST) -r $(LOWEST)/pins.txt --editable '.[test]'
	$(LOWEST)/bin/pytest tests/settings tests/decode/formats \
		tests/replay tests/check tests/daemon/test_kafka.py::test_the_flights_sent_shuffled_give_the_expected_matrices

lint: $(VENV)/.lint $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

kills: $(VENV)/.test  ## The long form of the fault test
	KILLS=120 $(BIN)/pytest -s tests/daemon/test_kills.py

docs: $(VENV)/.test  ## Regenerate the files that come from the code
	$(BIN)/python -m mccmon.settings.reference
	$(BIN)/python -m tests.export.generated
	$(BIN)/python -m deploy.grafana.dashboard

kafka: $(VENV)/.test  ## Start the tests' broker on 127.0.0.1:9092
	$(BIN)/python -m tests.parts.kafka

bench: $(VENV)/.bench $(VENV)/.test  ## mccmon beside its peers, on a real broker
	$(BIN)/python -m benchmarks.throughput

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# Every target sets up .venv first, so any of them can be the first command on a new machine.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: lab test lint notebooks figures

lab: $(READY)  ## open the lessons, in a copy of your own under yolov4-lessons/
	$(BIN)/yolov4-edu lab yolov4-lessons $(if $(filter 0,$(shell id -u)),--allow-root) $(LAB)

test: $(READY)  ## the tests, then every lesson against its stored outputs
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pytest
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pytest --nbval notebooks/

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(READY)  ## execute and clean the lessons; ONLY=notebooks/07_assignment.ipynb for one
	$(BIN)/python -m tools.notebooks $(ONLY)

figures: $(READY)  ## redraw the diagrams
	$(BIN)/python -m tools.figures

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

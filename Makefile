PYTHON ?= python3
BIN := .venv/bin
PACKAGES := $(patsubst %/py.typed,%,$(wildcard */py.typed))
INSTALLED := .venv/installed

.PHONY: install demo test lint protos constraints clean

install: $(INSTALLED)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(INSTALLED): pyproject.toml setup.py constraints.txt $(wildcard */_*.pyx */_*.pxd) | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt \
		--group dev --reinstall-package floorcast --editable .
	touch $@

demo: install
	$(BIN)/floorcast demo

test: lint
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing && ln -sfn ../.. build/typing/floorcast
	$(BIN)/mypy $(addprefix --package floorcast.,$(PACKAGES))
	$(BIN)/lint-imports --no-cache

protos: install
	$(BIN)/python tests/protos/stubs.py protos

constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.11 \
		--group dev --output-file constraints.txt pyproject.toml

clean:
	rm -rf .venv build *.egg-info */*.so

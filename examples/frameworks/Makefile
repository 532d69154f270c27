UV ?= $(firstword $(wildcard ../../.venv/bin/uv) uv)
BIN := node_modules/.bin

.PHONY: install lint lock sdk

install: sdk node_modules/.installed .venv/.installed

lint: sdk node_modules/.installed
	$(BIN)/prettier --log-level warn --check "apps/**/*.ts" *.js *.json
	$(BIN)/tsc
	$(BIN)/eslint "apps/**/*.ts"

lock:
	$(UV) pip compile --quiet --no-header --no-annotate --universal --python-version 3.11 \
		requirements.in -o requirements.txt

sdk:
	$(MAKE) -C ../../sdk_node build

node_modules/.installed: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

.venv/.installed: requirements.txt
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv -r requirements.txt
	touch $@

# Checks the viewer's page, which has no build step, and generates the types of its documents.
PAGE := niceeval/view/page
BIN := $(CURDIR)/node_modules/.bin
PRETTIER := $(BIN)/prettier --print-width 110 --log-level warn
BANNER := // Generated from niceeval/view/documents.py by `make -C viewer_tools generate`. Do not edit.
# Without `export` the types are global, so the page's comments can name them.
TYPES := ../.venv/bin/python schema.py \
	| $(BIN)/json2ts --no-additionalProperties --bannerComment '$(BANNER)' | sed 's/^export //'
SHELL := bash
.SHELLFLAGS := -o pipefail -c

.PHONY: lint format generate check-generated

lint: check-generated
	$(BIN)/tsc
	cd .. && $(BIN)/eslint --config viewer_tools/eslint.config.js $(PAGE) viewer_tools/eslint.config.js
	$(PRETTIER) --check ../$(PAGE) eslint.config.js

format: node_modules/.installed
	$(PRETTIER) --write ../$(PAGE) eslint.config.js

generate: node_modules/.installed
	$(TYPES) > documents.d.ts

check-generated: node_modules/.installed
	@$(TYPES) | diff documents.d.ts - \
		|| { echo 'documents.d.ts is stale. Run `make -C viewer_tools generate`.' >&2; exit 1; }

node_modules/.installed: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

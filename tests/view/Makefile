PAGE := niceeval/view/page
BIN := $(CURDIR)/node_modules/.bin
PRETTIER := $(BIN)/prettier --print-width 110 --log-level warn

.PHONY: lint format

lint: node_modules/.installed
	$(BIN)/tsc
	cd ../.. && $(BIN)/eslint --config tests/view/eslint.config.js $(PAGE) tests/view/eslint.config.js
	$(PRETTIER) --check ../../$(PAGE) eslint.config.js

format: node_modules/.installed
	$(PRETTIER) --write ../../$(PAGE) eslint.config.js

node_modules/.installed: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

SOURCES := $(shell find src)
BIN := node_modules/.bin

.PHONY: build test generate

build: dist/.built

test: build
	$(BIN)/prettier --log-level warn --check .
	$(BIN)/eslint .
	node --test test/*.test.js

generate: node_modules/.installed
	buf generate

node_modules/.installed: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

# Compiling is also the type check.
dist/.built: node_modules/.installed tsconfig.json $(SOURCES)
	$(BIN)/tsc
	touch $@

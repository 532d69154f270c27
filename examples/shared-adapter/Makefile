# The compilers and linters are those that the SDKs pin.
NODE_SDK := $(abspath ../../sdk_node)
GO_SDK := $(abspath ../../sdk_go)
BIN := $(NODE_SDK)/node_modules/.bin

.PHONY: build typescript go lint

build: typescript go

typescript:
	$(MAKE) -C $(NODE_SDK) build
	cd typescript && npm install --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error
	cd typescript && $(BIN)/tsc

go:
	cd go && go build -o dist/adapter .

lint: typescript
	cd typescript && $(BIN)/prettier --log-level warn --check src *.json
	cd typescript && $(BIN)/eslint --config $(NODE_SDK)/eslint.config.js src
	@unformatted=$$(gofmt -l go); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	cd go && go vet .
	cd go && $$(go -C $(GO_SDK)/tools tool -n staticcheck) .

.PHONY: build test generate

build:
	go build -o ../.tools/bin/scripted-go ./cmd/scripted

test:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	go tool -modfile=tools/go.mod staticcheck ./...
	go test -race ./...

generate:
	buf generate

#!/usr/bin/env bash
# Writes the runner's stubs from proto/.
set -euo pipefail
cd "$(dirname "$0")/.."
# Stubs need a protobuf and a grpcio as new as their generator. An old one lets niceeval install beside
# applications that hold those back. It has wheels up to Python 3.12.
protoc() {
  uv run --quiet --no-project --isolated --python "<3.13" --with grpcio-tools==1.63.2 \
    python -m grpc_tools.protoc -I proto --python_out=. --mypy_out=quiet:. "$@"
}
protoc --grpc_python_out=. proto/niceeval/protocol/v1/agent.proto
protoc proto/niceeval/protocol/v1/{events,sandbox}.proto

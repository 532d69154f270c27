#!/usr/bin/env bash
# Writes the runner's stubs from proto/.
set -euo pipefail
cd "$(dirname "$0")/.."
python -m grpc_tools.protoc -I proto --python_out=. --mypy_out=quiet:. --grpc_python_out=. proto/niceeval/protocol/v1/agent.proto
python -m grpc_tools.protoc -I proto --python_out=. --mypy_out=quiet:. proto/niceeval/protocol/v1/{events,sandbox}.proto

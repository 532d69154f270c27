#!/usr/bin/env bash
# Fails when generating again changes a file, which means that the committed code was stale.
set -euo pipefail
cd "$(dirname "$0")/.."
state() { git ls-files -z --cached --others --exclude-standard niceeval/protocol sdk_* docs/reference.md viewer_tools | xargs -0 git hash-object; }
before=$(state)
make --no-print-directory generate
if [ "$before" != "$(state)" ]; then
  echo "The generated code was stale. It is fresh now: commit it." >&2
  exit 1
fi

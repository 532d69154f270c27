# The quick linters, in the versions that `make install` put in .venv. `make lint` runs the others too.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: lint-imports
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^(niceeval/|sdk_python/|pyproject\.toml$)
        pass_filenames: false
      - id: buf-lint
        name: buf lint
        entry: .venv/bin/buf lint proto
        language: system
        files: ^proto/
        pass_filenames: false
      - id: gofmt
        name: gofmt
        entry: gofmt -l -w
        language: system
        types: [go]

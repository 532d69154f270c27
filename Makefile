PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
SDKS := sdk_node sdk_go
LINTED := viewer_tools examples/shared-adapter examples/frameworks

.PHONY: demo test test-slow coverage lint generate check-generated lock install

demo: install
	niceeval -C examples/quickstart exp local

test: lint check-generated
	for sdk in $(SDKS); do $(MAKE) -C $$sdk test || exit 1; done
	pytest -n auto --dist loadfile -m "not slow" --durations 10

# Real coding agents, frameworks, Docker, Ray and injected faults. Their installs count toward the timeout.
test-slow: install
	pytest -n 2 --dist loadfile -m slow --timeout 1200 --durations 10

# Branch coverage of the quick tests, or of TESTS=FILE. It is reported even if a test fails.
coverage: export COVERAGE_FILE = $(CURDIR)/.tools/coverage/data
coverage: install
	rm -rf .tools/coverage && mkdir -p .tools/coverage
	coverage run -m pytest $(or $(TESTS),-n auto --dist loadfile) -m "not slow"; code=$$?; \
		coverage combine --quiet && coverage report && exit $$code

lint: install
	ruff check .
	ruff format --check .
	mypy
	mypy scripts
	lint-imports
	buf lint proto
	buf breaking proto --against proto/released.json
	for folder in $(LINTED); do $(MAKE) -C $$folder lint || exit 1; done

generate: install
	scripts/generate.sh
	python scripts/reference.py
	$(MAKE) -C viewer_tools generate
	for sdk in sdk_python $(SDKS); do $(MAKE) -C $$sdk generate || exit 1; done

check-generated: install
	scripts/check-generated.sh

lock:
	uv pip compile --quiet --no-header --no-annotate --universal --python-version 3.11 \
		--all-extras --group dev pyproject.toml -o requirements-dev.txt
	python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
		| sed 's/>=/==/' | uv pip compile --quiet --no-header --no-annotate --python-version 3.11 - \
		-o tests/system/versions/lowest.txt

install: .venv/.installed

.venv/.installed: pyproject.toml requirements-dev.txt
	test -x .venv/bin/uv || { $(PYTHON) -m venv .venv && .venv/bin/pip install --quiet uv; }
	.venv/bin/uv pip install --quiet --compile-bytecode --python .venv/bin/python -r requirements-dev.txt -e .
	.venv/bin/python -m compileall -q niceeval sdk_python/niceeval_sdk
	touch $@

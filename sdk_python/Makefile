export PATH := $(CURDIR)/../.venv/bin:$(PATH)

.PHONY: generate test vectors

generate:
	python -m grpc_tools.protoc -I ../proto --python_betterproto2_out=niceeval_sdk/_gen \
		--python_betterproto2_opt=client_generation=none,server_generation=none \
		../proto/niceeval/protocol/v1/*.proto

test:
	cd .. && pytest sdk_python/tests -m "not slow"

# Needs the frameworks that tests/test_frameworks.py installs.
vectors:
	cd .. && python -c "from tests.support.offline import run_offline as run; \
	done = run('.tools/sdk-python-frameworks/bin/python', 'sdk_python/tests/frameworks/record.py', \
	script='sdk_python/tests/frameworks/script.py'); print(done.output); exit(done.returncode)"

export PATH := $(CURDIR)/../.venv/bin:$(PATH)

.PHONY: generate test

generate:
	python -m grpc_tools.protoc -I ../proto --python_betterproto2_out=niceeval_sdk/_gen \
		--python_betterproto2_opt=client_generation=none,server_generation=none \
		../proto/niceeval/protocol/v1/*.proto

test:
	cd .. && pytest sdk_python/tests -m "not slow"

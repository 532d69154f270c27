version: v2
clean: true
inputs:
  - directory: ../proto
managed:
  enabled: true
  override:
    - file_option: go_package
      value: niceeval.invalid/sdk/internal/pb
plugins:
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-go]
    out: internal/pb
    opt: module=niceeval.invalid/sdk/internal/pb
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-go-grpc]
    out: internal/pb
    opt: module=niceeval.invalid/sdk/internal/pb

- name: gateway/open
  rule: A gateway is asked for with a URL, a key and headers, in setup or in a turn, with or without a sandbox.
  needs: [revision_2]
  steps:
    - open: {flags: {setup: [&ask {do: gateway, url: "http://model.invalid/v1", key: k-é, headers: {b: "2", a: "1"}}]}}
    - send: {script: [*ask, {do: gateway, url: "http://other.invalid"}]}
      expect:
        end:
          data:
            - {url: "gateway to http://model.invalid/v1", token: "token for k-é a=1 b=2"}
            - {url: "gateway to http://other.invalid", token: "token for "}

- name: gateway/older_runner
  rule: A runner that has no gateway gives an error, never the real key back.
  needs: [revision_2]
  steps:
    - open: {sandboxError: 2}
    - send: {script: [*ask]}
      expect: {end: {data: [{error: unsupported}]}}

- name: gateway/network
  rule: The sandbox says what network it has. An unknown kind counts as "model", which keeps keys out.
  needs: [revision_2]
  env: {SCRIPTED_KIND: sandbox}
  steps:
    - open: {}
    - send: {script: &look [{do: network}]}
      expect: {end: {data: [open]}}
    - open: {attempt: b, sandbox: {network: SANDBOX_NETWORK_MODEL}}
    - send: {attempt: b, script: *look}
      expect: {end: {data: [model]}}
    - open: {attempt: c, sandbox: {network: SANDBOX_NETWORK_NONE}}
    - send: {attempt: c, script: *look}
      expect: {end: {data: [none]}}
    - open: {attempt: d, sandbox: {network: 99}}
    - send: {attempt: d, script: *look}
      expect: {end: {data: [model]}}

- name: turns/end
  rule: A turn's status, data and coverage arrive as the agent gave them.
  steps:
    - open: {}
    - send: {script: [{do: end, status: failed, data: {a: [1]}, coverage: complete}]}
      expect: {end: {status: failed, data: {a: [1]}, coverage: complete}}
    - send: {script: [{do: end, coverage: partial, coverageNote: lost a line}]}
      expect: {end: {status: completed, coverage: partial, coverageNote: lost a line}}

- name: turns/context
  rule: The agent sees all of AttemptStart, and what is unset stays unset.
  steps:
    - open: &start {model: m, reasoningEffort: high, flags: {style: terse}, fixture: {tenant: 7}, experimentId: e, suite: s, runId: r, evalId: v}
    - send: {script: [{do: context}]}
      expect: {end: {data: [{<<: *start, attemptId: a}]}}
    - open: {attempt: b}
    - send: {attempt: b, script: [{do: context}]}
      expect: {end: {data: [{attemptId: b, model: null, reasoningEffort: null, fixture: null}]}}

- name: turns/files
  rule: The files of a prompt reach the agent byte for byte.
  steps:
    - open: {}
    - send:
        script: [{do: input}]
        files: [{name: é.txt, mimeType: text/plain, text: "a\0é", repeat: 2000000}, {name: empty, mimeType: a/b, text: ""}]
      expect:
        end:
          data:
            - responses: []
              files:
                - {name: é.txt, mimeType: text/plain, size: 8000000, sha256: 9b7cdbfff3ada74897d777a1ca08abcaea66ed87e72581b68af385db3159ad22}
                - {name: empty, mimeType: a/b, size: 0}

- name: turns/attachments
  rule: Attachments arrive, and parts with one name are joined in order.
  steps:
    - open: {}
    - send:
        script:
          - {do: attach, name: raw.jsonl, text: "one\n"}
          - {do: attach, name: other, text: é}
          - {do: attach, name: raw.jsonl, text: "two\n"}
      expect: {artifacts: {raw.jsonl: "one\ntwo\n", other: é}}

- name: turns/secrets
  rule: A secret reaches the runner no later than its first use.
  steps:
    - open: {}
    - send: {script: [{do: mask, text: sk-secret}, {do: log, text: using sk-secret}]}
      expect: {secrets: {$contains: sk-secret}, logs: {$length: 1}}

- name: turns/telemetry
  rule: The agent sees the receiver and the trace context of its own turn, or that tracing is off.
  env: {SCRIPTED_TRACING: attempt}
  steps:
    - describe: {}
      expect: {tracing: {sharedReceiver: $absent, spanRules: [{name: native.*, operation: chat}]}}
    - open: {otlpEndpoint: &url "http://receiver.invalid/v1/traces"}
    - send: {script: [{do: telemetry}], traceHeaders: {traceparent: first}}
      expect: {end: {data: [{endpoint: *url, headers: {traceparent: first}}]}}
    - send: {script: [{do: telemetry}], traceHeaders: {traceparent: second}}
      expect: {end: {data: [{headers: {traceparent: second}}]}}
    - open: {attempt: b}
    - send: {attempt: b, script: [{do: telemetry}]}
      expect: {end: {data: [null]}}

- name: turns/shared_receiver
  rule: Describe says that the agent needs one receiver for the whole run.
  env: {SCRIPTED_TRACING: shared}
  steps:
    - describe: {}
      expect: {tracing: {sharedReceiver: true}}

- name: usage/adds_up
  rule: For a runner of revision 1, reports add to the turn's total for their model, and the next turn starts from nothing.
  steps:
    - open: {revision: 1}
    - send:
        script:
          - &report {do: usage, model: m, inputTokens: 1, outputTokens: 2, cacheReadTokens: 3, cacheWriteTokens: 4, requests: 1, costUSD: 0.25}
          - {do: usage, model: n, inputTokens: 5000000000, outputTokens: 0}
          - *report
      expect:
        usage:
          - {model: m, inputTokens: 2, outputTokens: 4, cacheReadTokens: 6, cacheWriteTokens: 8, requests: 2, costUsd: 0.5}
          - {model: n, inputTokens: 5000000000, outputTokens: 0}
    - send: {script: [*report]}
      expect: {usage: [{model: m, inputTokens: 1}]}

- name: usage/from_setup
  rule: A runner of revision 1 takes usage and attachments only in a turn, so those of setup go with the first, once.
  steps:
    - open: {revision: 1, flags: {setup: [{do: usage, inputTokens: 4}, {do: attach, name: install.log, text: done}]}}
    - send: {script: [{do: usage, inputTokens: 1}]}
      expect: {usage: [{inputTokens: 5}], artifacts: {install.log: done}}
    - send: {}
      expect: {usage: [], artifacts: {}}

- name: usage/unknown_stays_unknown
  rule: A count that nobody reported is absent, never zero, also in a sum.
  steps:
    - open: {revision: 1}
    - send: {script: [{do: usage, requests: 1}, {do: usage, requests: 1}]}
      expect:
        usage:
          - {model: $absent, requests: 2, inputTokens: $absent, outputTokens: $absent, cacheReadTokens: $absent, cacheWriteTokens: $absent, costUsd: $absent}

- name: usage/negative
  rule: Negative usage is an error, and what was reported before it is kept.
  steps:
    - open: {}
    - send: {script: [{do: usage, inputTokens: 5}, {do: usage, inputTokens: -1}]}
      expect: {failure: {retryable: $absent}, usage: [{inputTokens: 5}]}
    - send: {script: [{do: usage, costUSD: -0.5}]}
      expect: {failure: {retryable: $absent}, usage: []}

- name: failure/exception
  rule: An exception becomes a Failure with its stack, after the turn's events and usage.
  steps:
    - open: {}
    - send:
        script:
          - {do: emit, event: &kept {type: message, text: kept}}
          - {do: usage, inputTokens: 7}
          - {do: throw, message: it broke}
      expect:
        events: [*kept]
        usage: [{inputTokens: 7}]
        failure: {message: {$contains: it broke}, stack: {$contains: scripted}, retryable: $absent}
    - send: {script: [{do: no such step}]}
      expect: {failure: {retryable: $absent}}

- name: failure/retryable
  rule: The SDK's retryable error asks for a fresh start, from a turn or from setup.
  steps:
    - open: {}
    - send: {script: [&limited {do: throw, message: rate limit, retryable: true, retryAfterMs: 1500}]}
      expect: &retry {failure: {message: {$contains: rate limit}, retryable: true, retryAfterMs: 1500}}
    - open: {attempt: b, flags: {setup: [*limited]}}
      expect: *retry

- name: failure/long_message
  rule: A long message travels in the Failure, since gRPC drops a long status.
  steps:
    - open: {}
    - send: {script: [{do: throw, message: {$repeat: ["é", 20000]}}]}
      expect: {failure: {message: {$contains: {$repeat: ["é", 2000]}}}}

- name: cancel/keeps_usage
  rule: A cancelled turn ends as cancelled with its events and usage, and its session goes on.
  steps:
    - open: {}
    - begin: {script: &slow [{do: usage, outputTokens: 9}, {do: emit, event: *kept}, {do: sleep, seconds: 3600}]}
      expect: &started {events: [*kept]}
    - cancel: {turn: 1}
    - finish: {turn: 1}
      expect: {events: [*kept], usage: [{outputTokens: 9}], end: {status: cancelled}}
    - send: {text: again}
      expect: &completed {end: {status: completed}}

- name: cancel/overtakes_send
  rule: CancelTurn may arrive before its turn's Send.
  steps:
    - open: {}
    - cancel: {turn: 2}
    - send: {script: [{do: sleep, seconds: 0.2}]}
      expect: *completed
    - send: {script: *slow}
      expect: {end: {status: cancelled}}

- name: cancel/only_that_turn
  rule: CancelTurn stops no other turn, of its own attempt or another, and is ignored once its turn has ended.
  steps:
    - open: {}
    - open: {attempt: b}
    - begin: {attempt: b, script: *slow}
      expect: *started
    - begin: {script: *slow}
      expect: *started
    - begin: {session: other, script: *slow}
      expect: *started
    - cancel: {turn: 1}
    - finish: {turn: 1}
    - cancel: {turn: 1}
    - send: {text: again}
      expect: *completed
    - send: {session: other, text: too soon}
      expect: &midturn {code: FAILED_PRECONDITION}
    - send: {attempt: b, text: too soon}
      expect: *midturn

- name: cancel/the_call
  rule: When the runner cancels the Send call itself, the turn stops and its session is free again.
  steps:
    - open: {}
    - begin: {script: *slow}
      expect: *started
    - drop: {turn: 1}
    - send: {text: again}
      until: *completed

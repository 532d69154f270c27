# What revision 2 adds. The cases elsewhere that open with `revision: 1` hold an SDK to an older runner.
- name: features/opt_in
  rule: Describe and each attempt's `ready` give the revision, and the features that the agent was defined with.
  needs: [revision_2]
  env: {SCRIPTED_HISTORY: "off"}
  steps:
    - describe: {}
      expect: &none {revision: 2, features: $absent}
    - open: {revision: 99}
      expect: {ready: *none}
    - send: {history: [{role: ROLE_USER, text: earlier}]}
      expect: {code: FAILED_PRECONDITION, details: {$contains: history}}

- name: history/as_chat_messages
  rule: A history reaches its own turn whole and in order, and the SDK gives it as OpenAI's chat messages.
  needs: [history]
  steps:
    - open: {}
    - send:
        script: [{do: history}]
        history:
          - {role: ROLE_SYSTEM, text: Be brief.}
          - {role: ROLE_USER, text: ""}
          - role: ROLE_ASSISTANT
            text: Looking.
            toolCalls:
              - {callId: c1, name: find, inputJson: '{"id":9007199254740993}', outputJson: '["é<"]', status: CALL_STATUS_COMPLETED}
              - {callId: c2, name: ping, status: CALL_STATUS_FAILED}
          - role: ROLE_ASSISTANT
            toolCalls: [{callId: c3, name: refund, inputJson: '"{cut"', outputJson: '"denied"', status: CALL_STATUS_REJECTED}]
          - {role: ROLE_ASSISTANT, text: I cannot.}
      expect:
        events: []
        end:
          data:
            - statuses: [completed, failed, rejected]
              messages:
                - {role: system, content: Be brief.}
                - {role: user, content: ""}
                - role: assistant
                  content: Looking.
                  tool_calls:
                    - {id: c1, type: function, function: {name: find, arguments: '{"id":9007199254740993}'}}
                    - {id: c2, type: function, function: {name: ping, arguments: "{}"}}
                - {role: tool, tool_call_id: c1, content: '["é<"]'}
                - {role: tool, tool_call_id: c2, content: ""}
                - {role: assistant, content: null, tool_calls: [{id: c3, function: {arguments: "{cut"}}]}
                - {role: tool, tool_call_id: c3, content: denied}
                - {role: assistant, content: I cannot., tool_calls: $absent}
    - send: {script: [{do: history}]}
      expect: {end: {data: [{messages: [], statuses: []}]}}

- name: usage/each_report
  rule: Each report is an entry of its own, so that no sum hides what one of them does not know.
  needs: [revision_2]
  steps:
    - open: {}
    - send:
        script:
          - {do: usage, inputTokens: 1, outputTokens: 2, cacheWriteTokens: 4, cacheWrite1hTokens: 3, costUSD: 0.25}
          - {do: usage, inputTokens: 5000000000}
          - {do: usage, requests: 1}
      expect:
        usage:
          - {inputTokens: 1, outputTokens: 2, cacheWriteTokens: 4, cacheWrite1hTokens: 3, costUsd: 0.25}
          - {inputTokens: 5000000000, outputTokens: $absent, costUsd: $absent}
          - {requests: 1, inputTokens: $absent}

- name: usage/outside_turns
  rule: The usage of setup and teardown travels on their own streams, once, also when setup throws.
  needs: [revision_2]
  steps:
    - open: {flags: {setup: [&four {do: usage, inputTokens: 4}], teardown: [{do: usage, inputTokens: 6}]}}
      expect: {usage: [&early {inputTokens: 4, sessionKey: $absent}]}
    - send: {script: [{do: usage, inputTokens: 1}]}
      expect: {usage: [{inputTokens: 1}]}
    - teardown: {}
    - outside: {}
      expect: {usage: [*early, {inputTokens: 6, sessionKey: $absent}]}
    - open: {attempt: b, flags: {setup: [*four, {do: throw, message: it broke}]}}
      expect: {answer: failure, usage: [*early]}

- name: late/between_turns
  rule: What a background task reports after its turn names its session, and goes with no other turn.
  needs: [revision_2]
  steps:
    - open: {}
    - begin: {session: other, script: [{do: log, text: running}, {do: sleep, seconds: 3600}]}
      expect: {logs: [running]}
    - send:
        script:
          - &later
            do: later
            seconds: 1.5
            steps: [{do: emit, event: {type: action.called, callId: c1, name: refund}}, {do: usage, outputTokens: 3}]
    - outside: {}
      until: &late {events: [{name: refund, sessionKey: main}], usage: [{outputTokens: 3, sessionKey: main}]}
    - send: {script: [{do: end}]}
      expect: {events: [], usage: []}

- name: late/during_teardown
  rule: What a background task reports while teardown waits for it still arrives, once.
  needs: [revision_2]
  steps:
    - open: {}
    - send: {script: [*later]}
    - teardown: {}
    - outside: {}
      until: *late

- name: late/after_a_dropped_turn
  rule: What a turn reports once the runner has cancelled its call goes on the lease.
  needs: [revision_2]
  steps:
    - open: {}
    - begin: {script: [*later, {do: log, text: running}, {do: sleep, seconds: 3600}]}
      expect: {logs: [running]}
    - drop: {turn: 1}
    - outside: {}
      until: *late

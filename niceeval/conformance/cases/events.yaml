- name: events/echo
  rule: Text reaches the agent and comes back unchanged, and a turn ends as completed by default.
  steps:
    - open: {}
    - send: {text: &text "héllo 世界 😀 \0 \e[31m </script>\r\n"}
      expect:
        events: [{type: message, role: {$either: [assistant, $absent]}, text: *text}]
        usage: []
        end: {status: completed, data: $absent, coverage: $absent, sessionId: $absent}

- name: events/every_type
  rule: Each type of event arrives with all its fields, whether it was emitted or returned.
  steps:
    - open: {}
    - send:
        script:
          - do: end
            events: &all
              - {type: message, role: user, text: asked}
              - {type: message, role: assistant, text: answered}
              - {type: thinking, text: hm}
              - {type: action.called, callId: c1, name: Bash, tool: shell, input: {command: ls}, targets: [ls, .]}
              - {type: action.result, callId: c1, status: failed, output: [a, 1, null], code: 3}
              - {type: action.result, callId: c2, status: rejected}
              - {type: subagent.called, callId: s1, name: helper, remoteUrl: "https://agent.invalid/a"}
              - {type: message, text: inside, parentCallId: s1}
              - {type: subagent.completed, callId: s1, status: completed, output: {ok: true}}
              - {type: compaction, reason: full}
              - {type: error, message: hiccup}
              - &request
                type: input.requested
                request:
                  id: r1
                  prompt: Refund?
                  display: Order 1042
                  action: refund
                  input: {order: 1042}
                  options: [{id: approve, label: Approve}, {id: deny, label: Deny}]
      expect: {events: *all, end: {status: completed}}
    - send: {script: [{do: emit, event: *request}]}
      expect: {events: [*request]}

- name: events/every_tool
  rule: Each canonical tool has its own value on the wire, and a call with none is unspecified.
  steps:
    - open: {}
    - send:
        script:
          - do: end
            events: &calls
              - {type: action.called, callId: c, name: n, tool: file_read}
              - {type: action.called, callId: c, name: n, tool: file_write}
              - {type: action.called, callId: c, name: n, tool: file_edit}
              - {type: action.called, callId: c, name: n, tool: shell}
              - {type: action.called, callId: c, name: n, tool: web_fetch}
              - {type: action.called, callId: c, name: n, tool: web_search}
              - {type: action.called, callId: c, name: n, tool: glob}
              - {type: action.called, callId: c, name: n, tool: grep}
              - {type: action.called, callId: c, name: n, tool: list_dir}
              - {type: action.called, callId: c, name: n, tool: agent_task}
              - {type: action.called, callId: c, name: n, tool: load_skill}
      expect: {events: *calls}
    - send: {script: [{do: emit, event: {type: action.called, callId: c, name: n}}]}
      expect: {events: [{tool: $absent}]}

- name: events/absent_null_and_zero
  rule: An absent value differs from null, and from zero, false and the empty string.
  steps:
    - open: {}
    - send:
        script:
          - do: end
            data: null
            events:
              - {type: action.result, callId: c, status: completed}
              - {type: action.result, callId: c, status: completed, output: null, code: 0}
              - {type: action.result, callId: c, status: completed, output: ""}
              - {type: action.result, callId: c, status: completed, output: false}
      expect:
        events: [{output: $absent, code: $absent}, {output: null, code: 0}, {output: ""}, {output: false}]
        end: {data: null}

- name: events/order
  rule: Events arrive in the order that they happened, the emitted ones before the returned ones.
  steps:
    - open: {}
    - send:
        script:
          - {do: emit, event: &one {type: message, text: one}}
          - {do: log, text: between}
          - {do: emit, event: &two {type: thinking, text: two}, repeat: 2}
          - {do: sleep, seconds: 0.01}
          - {do: emit, event: &three {type: message, text: three}}
          - {do: end, events: [*one]}
      expect: {events: [*one, *two, *two, *three, *one], logs: [between]}

- name: events/streaming
  rule: An emitted event reaches the runner while its turn is still running.
  steps:
    - open: {}
    - begin: {script: [{do: emit, event: *one}, {do: sleep, seconds: 3600}]}
      expect: {events: [*one], code: $absent}

- name: events/flood
  rule: No event is lost, however many come at once.
  steps:
    - open: {}
    - send: {script: [{do: emit, event: *one, repeat: 20000}]}
      expect: {events: {$length: 20000}, end: {status: completed}}

- name: events/big_integers
  rule: JSON integers stay exact on the way in and on the way out.
  steps:
    - open:
        flags: {n: &big [9007199254740993, -9223372036854775809, 123456789012345678901234567890, 0.1]}
        fixture: *big
    - send: {script: [{do: emit, event: {type: action.called, callId: c, name: n, input: *big}}, {do: context}]}
      expect: {events: [{input: *big}], end: {data: [{flags: {n: *big}, fixture: *big}]}}

- name: events/broken_unicode
  rule: Text that is not valid Unicode is repaired, and is not fatal.
  steps:
    - open: {}
    - send: {script: [{do: broken}]}
      expect: {events: [{text: "a\ufffdb"}], end: {status: completed}}

- name: events/big_value
  rule: A value of 50 MB arrives whole, and two are not batched into a message over 64 MiB.
  steps:
    - open: {}
    - send: {script: [{do: big, bytes: 50000000}, {do: big, bytes: 20000000}]}
      expect:
        events: [{callId: big}, {output: {$length: 50000000}}, {callId: big}, {output: {$length: 20000000}}]
        end: {status: completed}

- name: sessions/memory
  rule: A session keeps its first id, its history and its state from turn to turn.
  steps:
    - open: {}
    - send: {script: [{do: session}]}
      expect: {end: {data: [&fresh {id: null, history: [], state: {}}], sessionId: $absent}}
    - send: {script: [{do: capture, id: first}, {do: commit, items: [a, {b: 1}]}, {do: set, key: k, value: [1]}]}
      expect: {end: {sessionId: first}}
    - send: {script: [{do: capture, id: second}, {do: commit, items: [c]}, {do: session}]}
      expect: {end: {data: [{id: first, history: [a, {b: 1}, c], state: {k: [1]}}], sessionId: first}}

- name: sessions/isolation
  rule: A session shares nothing with another, nor with one of the same key in another attempt.
  steps:
    - open: {}
    - open: {attempt: b}
    - send: {script: [{do: capture, id: x}, {do: commit, items: [x]}, {do: set, key: x, value: 1}, {do: hold, value: x}]}
    - send: {session: other, script: &look [{do: session}, {do: take}]}
      expect: &nothing {end: {data: [*fresh, null], sessionId: $absent}}
    - send: {attempt: b, script: *look}
      expect: *nothing

- name: sessions/parallel
  rule: Sessions run at once, each with its own events and usage, but each runs one turn at a time.
  steps:
    - open: {}
    - begin:
        script: [{do: usage, inputTokens: 1}, {do: emit, event: &left {type: message, text: left}}, {do: sleep, seconds: 3600}]
      expect: {events: [*left]}
    - send: {session: other, script: [{do: usage, inputTokens: 2}, {do: emit, event: &right {type: message, text: right}}]}
      expect: {events: [*right], usage: [{inputTokens: 2}], end: {status: completed}}
    - send: {text: too soon}
      expect: {code: FAILED_PRECONDITION}
    - cancel: {turn: 1}
    - finish: {turn: 1}
      expect: {events: [*left], usage: [{inputTokens: 1}], end: {status: cancelled}}

- name: sessions/hold_and_take
  rule: A held value waits for a later turn, and can be taken once.
  steps:
    - open: {}
    - send: {script: [{do: take}, {do: hold, value: {half: read}}]}
      expect: {end: {data: [null]}}
    - send: {script: [{do: take}, {do: take}]}
      expect: {end: {data: [{half: read}, null]}}

- name: sessions/earlier_context
  rule: A held stream reports through an earlier turn's context, and that belongs to the turn now running.
  steps:
    - open: {}
    - send: {script: [{do: keep}]}
    - send:
        script:
          - do: kept
            steps:
              - {do: emit, event: &late {type: action.called, callId: c1, name: refund}}
              - {do: usage, inputTokens: 3}
              - {do: attach, name: raw, text: rest}
      expect: {events: [*late], usage: [{inputTokens: 3}], artifacts: {raw: rest}}

- name: sessions/approvals
  rule: A turn may wait on several requests, and the next brings each one's answer.
  steps:
    - open: {}
    - send:
        script:
          - do: then
            steps: [{do: emit, event: &denied {type: action.result, callId: c1, status: rejected}}, {do: input}]
          - do: end
            status: waiting
            events: &asked
              - {type: action.called, callId: c1, name: refund}
              - {type: input.requested, request: {id: r1, action: refund, options: [{id: approve}, {id: deny}]}}
              - {type: input.requested, request: {id: r2, prompt: Which order}}
              - {type: input.requested, request: {id: r3, prompt: Anything else}}
      expect: {events: *asked, end: {status: waiting}}
    - send:
        text: the answers
        responses: [{requestId: r2, text: "1042"}, {requestId: r1, optionId: deny}, {requestId: r3, text: ""}]
      expect:
        events: [*denied]
        end:
          status: completed
          data:
            - text: the answers
              responses:
                - {requestId: r2, optionId: null, text: "1042"}
                - {requestId: r1, optionId: deny, text: null}
                - {requestId: r3, optionId: null, text: ""}

# What any adapter must do. A turn with neither text nor a script sends the user's prompt.
- name: describe/identity
  rule: Describe gives the adapter's name.
  steps:
    - describe: {}
      expect: {code: OK, name: {$contains: ""}}

- name: describe/newer_runner
  rule: A runner of a later revision is answered, and its unknown fields are ignored.
  steps:
    - describe: {revision: 99, newer: true}

- name: attempt/whole
  rule: An attempt is one Setup, any number of Sends in any number of sessions, and one Teardown.
  steps:
    - open: {}
    - send: {}
    - send: {}
    - send: {session: other}
    - teardown: {}

- name: attempt/newer_runner
  rule: Unknown fields, and unknown kinds of message on the lease, are ignored.
  steps:
    - open: {newer: true}
    - surprise: {}
    - send: {newer: true}
    - teardown: {newer: true}

- name: attempt/older_runner
  rule: A runner of revision 1 is sent nothing that it would drop.
  steps:
    - open: {revision: 1}
    - send: {}
    - teardown: {}

- name: attempt/history
  rule: An adapter that describes the feature `history` names it in `ready` too, and takes a turn that has one.
  needs: [history]
  steps:
    - open: {}
      expect: {ready: {revision: 2, features: {$contains: history}}}
    - send:
        history:
          - {role: ROLE_USER, text: "What is the weather in Oslo?"}
          - role: ROLE_ASSISTANT
            toolCalls: [{callId: call_1, name: weather, inputJson: '{"city":"Oslo"}', outputJson: '"rain"', status: CALL_STATUS_COMPLETED}]
          - {role: ROLE_ASSISTANT, text: It is raining.}

- name: send/unknown_attempt
  rule: A Send for an attempt that was never set up ends with NOT_FOUND.
  steps:
    - send: {}
      expect: {code: NOT_FOUND}

- name: send/after_teardown
  rule: An attempt that was torn down is unknown, so a Send for it ends with NOT_FOUND.
  steps:
    - open: {}
    - teardown: {}
    - send: {}
      expect: {code: NOT_FOUND}

- name: send/one_at_a_time
  rule: A session runs one turn at a time, and a Send in the middle of one ends with FAILED_PRECONDITION.
  steps:
    - open: {}
    - race: {}
      expect: {overlapped: false}

- name: send/big_message
  rule: Both sides accept messages of 64 MiB. Most gRPC servers must be told to.
  steps:
    - send: {files: [{name: big.bin, text: x, repeat: 66000000}]}
      expect: {code: NOT_FOUND}

- name: send/cancel
  rule: A turn ends after CancelTurn, even one that CancelTurn overtook, and the attempt goes on.
  steps:
    - open: {}
    - cancel: {turn: 1}
    - send: {}
    - send: {}

- name: teardown/unknown_attempt
  rule: Teardown is OK for an unknown attempt.
  steps:
    - teardown: {}

- name: teardown/twice
  rule: A second Teardown is for an unknown attempt, and so is OK.
  steps:
    - open: {}
    - teardown: {}
    - teardown: {}

- name: lease/closed
  rule: When the runner closes the Setup stream early, the adapter tears the attempt down by itself.
  steps:
    - open: {}
    - hang_up: {}
    - send: {}
      until: {code: NOT_FOUND}

- name: lease/broken
  rule: When the Setup stream breaks, the adapter tears the attempt down by itself.
  steps:
    - open: {}
    - drop: {}
    - send: {}
      until: {code: NOT_FOUND}

- name: setup/max_concurrency
  rule: An adapter that has as many attempts as it described answers the next with busy.
  needs: [launch, limit]
  steps:
    - fill: {}
    - open: {patient: false}
      expect: {answer: busy}

- name: serving/token
  rule: Every call should need the token. Without that, whoever reaches the adapter can spend its credentials.
  advice: true
  needs: [token]
  steps:
    - describe: {token: none}
      expect: &refused {code: {$either: [UNAUTHENTICATED, PERMISSION_DENIED]}}
    - describe: {token: wrong}
      expect: *refused
    - knock: {token: wrong}
      expect: *refused
    - open: {}
    - send: {token: wrong}
      expect: *refused
    - teardown: {token: wrong}
      expect: *refused

- name: serving/health
  rule: gRPC health should answer without a token, for load balancers and orchestrators.
  advice: true
  steps:
    - health: {}
      expect: {code: OK, serving: true}

- name: serving/stdin
  rule: A launched adapter should exit when its stdin closes, or it outlives a runner that was killed.
  advice: true
  fresh: true
  steps:
    - open: {}
    - close_stdin: {}
    - exit: {}

- name: serving/drain
  rule: On SIGTERM an adapter should answer new attempts with busy, and exit when the open ones end.
  advice: true
  fresh: true
  steps:
    - open: {}
    - terminate: {}
    - probe: {}
      until: {answer: busy}
    - send: {}
    - teardown: {}
    - exit: {}
      expect: {exitCode: 0}

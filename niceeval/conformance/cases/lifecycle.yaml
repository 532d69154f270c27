- name: hooks/setup
  rule: What setup reports travels on the lease, and ready has the manifest and the version.
  steps:
    - describe: {}
      expect: {name: scripted, version: "1", kind: {$either: [remote, $absent]}, tracing: $absent, maxConcurrency: $absent}
    - open:
        flags:
          setup:
            - {do: mask, text: sk-secret}
            - {do: log, text: installing}
            - {do: emit, event: &event {type: message, text: from a hook}}
            - {do: manifest, value: {skills: [a]}}
      expect:
        ready: {version: "1", manifest: {skills: [a]}}
        secrets: [sk-secret]
        logs: [installing]
        events: [*event]

- name: hooks/once
  rule: Cleanup and teardown run once, by the time that Teardown answers, with their reports on its stream.
  steps:
    - open: {flags: {count: true, teardown: [{do: log, text: bye}, {do: emit, event: *event}]}}
    - open: {attempt: observer}
    - send: &count {attempt: observer, script: [{do: counts}]}
      expect: {end: {data: [{cleanups: {a: $absent}, teardowns: {a: $absent}}]}}
    - teardown: {}
      expect: {logs: [bye], events: [*event], failure: $absent}
    - send: *count
      expect: &once {end: {data: [{cleanups: {a: 1}, teardowns: {a: 1}}]}}
    - teardown: {}
    - send: *count
      expect: *once

- name: hooks/setup_throws
  rule: A setup that throws is answered with a Failure, and teardown still runs, once.
  steps:
    - open: {flags: {count: true, setup: [{do: log, text: so far}, {do: throw, message: no disk}]}}
      expect: {logs: {$contains: so far}, failure: {message: {$contains: no disk}, retryable: $absent}}
    - send: {}
      expect: {code: NOT_FOUND}
    - teardown: {}
    - open: {attempt: observer}
    - send: *count
      until: {end: {data: [{cleanups: {a: $absent}, teardowns: {a: 1}}]}}

- name: hooks/teardown_throws
  rule: A teardown that throws is reported as a Failure, and the cleanup still runs.
  steps:
    - open: {flags: {count: true, teardown: [{do: throw, message: stuck}]}}
    - teardown: {}
      expect: {failure: {message: {$contains: stuck}}}
    - open: {attempt: observer}
    - send: *count
      expect: *once

- name: hooks/teardown_stops_turns
  rule: Teardown cancels what still runs, and such a turn does not end as completed.
  steps:
    - open: &counted {flags: {count: true}}
    - begin: &slow {script: [{do: emit, event: *event}, {do: sleep, seconds: 3600}]}
      expect: &started {events: [*event]}
    - teardown: {}
    - finish: {turn: 1}
      expect: {code: {$contains: ""}, end: {$either: [$absent, {status: cancelled}]}}
    - open: {attempt: observer}
    - send: *count
      expect: *once

- name: hooks/lease_closed
  rule: When the lease ends with no Teardown, cleanup and teardown run once, and a late Teardown adds nothing.
  steps:
    - open: *counted
    - open: {attempt: observer}
    - hang_up: {}
    - send: *count
      until: *once
    - teardown: {}
    - send: *count
      expect: *once

- name: hooks/lease_broken_in_setup
  rule: When the lease breaks during setup, setup is cancelled and teardown runs once.
  steps:
    - start: {flags: {count: true, setup: [{do: log, text: working}, {do: sleep, seconds: 3600}]}}
      expect: {logs: [working]}
    - drop: {}
    - open: {attempt: observer}
    - send: *count
      until: {end: {data: [{teardowns: {a: 1}}]}}

- name: runner/killed
  rule: When a runner's connection dies mid-turn, its attempts are torn down once, and other runners' go on.
  fresh: true
  steps:
    - open: {attempt: observer, flags: {count: true}}
    - open: {flags: {count: true}, apart: true}
    - begin: *slow
      expect: *started
    - send: *count
      expect: {end: {data: [{open: 2}]}}
    - kill_runner: {}
    - send: *count
      until: &freed {end: {data: [{open: 1, cleanups: {a: 1}, teardowns: {a: 1}}]}}

- name: runner/frozen
  rule: The adapter pings, and frees the attempts of a runner that stopped answering within two minutes.
  needs: [patience]
  fresh: true
  steps:
    - open: {attempt: observer, flags: {count: true}}
    - open: {flags: {count: true}, apart: true}
    - freeze_runner: {}
    - send: *count
      until: *freed
      within: 130

- name: serving/busy
  rule: An adapter that is full answers busy without running any hook, and has room again after a Teardown.
  env: {SCRIPTED_MAX_CONCURRENCY: "2"}
  steps:
    - describe: {}
      expect: {maxConcurrency: 2}
    - open: {attempt: observer}
    - open: {attempt: broken, flags: {setup: [{do: throw, message: refused}]}}
      expect: {answer: failure}
    - open: {attempt: b}
    - open: {patient: false, flags: {count: true}}
      expect: {answer: busy}
    - teardown: {attempt: b}
    - open: {attempt: c, patient: false}
    - send: *count
      expect: {end: {data: [{cleanups: {a: $absent}, teardowns: {a: $absent}}]}}

- name: serving/drain_mid_turn
  rule: SIGTERM breaks no turn in progress, and health then says that the adapter is not serving.
  fresh: true
  steps:
    - open: {flags: {teardown: [{do: log, text: bye}]}}
    - begin: *slow
      expect: *started
    - terminate: {}
    - health: {}
      until: {code: OK, serving: false}
    - open: {attempt: late, patient: false, apart: true}
      expect: {answer: busy}
    - cancel: {turn: 1}
    - finish: {turn: 1}
      expect: {end: {status: cancelled}}
    - teardown: {}
      expect: {logs: [bye]}
    - exit: {}
      expect: {exitCode: 0}

- name: serving/stop_mid_turn
  rule: A second SIGTERM stops the turns in progress, each with a Failure that says so, and the adapter exits.
  fresh: true
  steps:
    - open: {}
    - begin: *slow
      expect: *started
    - terminate: {}
    - health: {}
      until: {code: OK, serving: false}
    - stop: {}
    - finish: {turn: 1}
      expect: {failure: {message: {$contains: told to stop}}}
    - exit: {}
      expect: {exitCode: 0}

- name: serving/stdin_mid_turn
  rule: When stdin closes, a launched adapter stops its turns and exits.
  fresh: true
  steps:
    - open: {}
    - begin: *slow
      expect: *started
    - close_stdin: {}
    - exit: {}
      expect: {exitCode: 0}

- name: serving/unknown_answer
  rule: An answer of a kind that the SDK does not know still reaches the agent, without its content.
  steps:
    - open: {}
    - send: {script: [{do: input}], responses: [{requestId: r1}], newer: true}
      expect: {end: {data: [{responses: [{requestId: r1, optionId: null}]}]}}

- name: sandbox/run
  rule: A command gives its exit code and both outputs, and gets its arguments, folder, variables and input.
  env: &sandbox {SCRIPTED_KIND: sandbox}
  steps:
    - describe: {}
      expect: {kind: sandbox}
    - open: {}
    - send:
        script:
          - {do: sandbox}
          - {do: run, argv: [printf, "%s|", "a b", "$HOME;*", ""]}
          - {do: shell, script: "mkdir sub; echo out; echo err >&2; exit 3"}
          - {do: shell, script: 'basename "$PWD"; echo "$WORD"; cat', cwd: sub, env: {WORD: é}, input: typed}
          - {do: run, argv: [cat]}
      expect:
        end:
          data:
            - {id: {$contains: niceeval}, workdir: {$contains: /}, home: {$contains: /}}
            - {exitCode: 0, stdout: "a b|$HOME;*||"}
            - {exitCode: 3, stdout: "out\n", stderr: "err\n"}
            - {stdout: "sub\né\ntyped"}
            - {exitCode: 0, stdout: ""}

- name: sandbox/files
  rule: A write replaces the file, creates missing folders, and can make it executable.
  env: *sandbox
  steps:
    - open: {}
    - send:
        script:
          - {do: write, path: a/b/tool, text: a longer text that is then replaced}
          - {do: write, path: a/b/tool, text: "#!/bin/sh\necho é\n", executable: true}
          - {do: run, argv: [./a/b/tool]}
          - {do: read, path: a/b/tool}
          - {do: write, path: empty, text: ""}
          - {do: read, path: empty}
      expect: {end: {data: [{stdout: "é\n"}, {text: "#!/bin/sh\necho é\n"}, {size: 0}]}}

- name: sandbox/big_data
  rule: Data travels in pieces of at most 1 MiB, which may split a character, and arrives whole.
  env: *sandbox
  steps:
    - open: {}
    - send:
        script:
          - {do: write, path: big, text: €, repeat: 2000000}
          - {do: read, path: big}
          - {do: run, argv: [cat], input: &big {$repeat: [€, 1000000]}}
      expect: {end: {data: [{size: 6000000, sha256: 7a60a6eb4ba8920cf2de37361df3c139551ec12479269b3c688a8f869996d3a2}, {stdout: *big}]}}

- name: sandbox/errors
  rule: A missing file or program is a not-found error, never an empty result, and the next call works.
  env: *sandbox
  steps:
    - open: {}
    - send:
        script:
          - {do: read, path: missing}
          - {do: run, argv: [no-such-program]}
          - {do: read, path: .}
          - {do: shell, script: "printf 'a\\377b'"}
      expect: {end: {data: [{error: not_found}, {error: not_found}, {error: other}, {stdout: "a\ufffdb"}]}}

- name: sandbox/refusals
  rule: A call that the runner does not know is unsupported, and an unknown error code is an ordinary error.
  env: *sandbox
  steps:
    - open: {sandboxError: 2}
    - send: {script: &calls [{do: read, path: a}, {do: run, argv: ["true"]}]}
      expect: {end: {data: [{error: unsupported}, {error: unsupported}]}}
    - open: {attempt: b, sandboxError: 99}
    - send: {attempt: b, script: *calls}
      expect: {end: {data: [{error: other}, {error: other}]}}

- name: sandbox/endless_output
  rule: Output is buffered up to a cap, past which that call alone fails.
  env: *sandbox
  steps:
    - open: {}
    - send: {script: [{do: run, argv: [cat, /dev/zero]}, {do: run, argv: [echo, alive]}]}
      expect: {end: {data: [{error: other}, {stdout: "alive\n"}]}}

- name: sandbox/hooks
  rule: The sandbox answers during setup and during teardown.
  env: *sandbox
  steps:
    - open:
        flags:
          setup: [{do: write, path: note, text: from setup}]
          teardown: [{do: write, path: note, text: from teardown}]
    - send: {script: [{do: read, path: note}]}
      expect: {end: {data: [{text: from setup}]}}
    - teardown: {}
      expect: {failure: $absent}
    - shell: {script: cat note}
      expect: {stdout: from teardown}

- name: sandbox/spawn
  rule: A spawned process streams its output and takes input, from one turn to the next.
  env: *sandbox
  steps:
    - open: {}
    - send: {script: [{do: spawn, argv: [cat]}, {do: stdin, text: "one\ntwo\n"}, {do: readline}]}
      expect: {end: {data: [one]}}
    - send: {script: [{do: stdin, text: three, close: true}, {do: readline}, {do: readline}, {do: readline}, {do: wait}]}
      expect: {end: {data: [two, three, null, 0]}}

- name: sandbox/kill
  rule: A process that is killed gives the exit code of a signal.
  env: *sandbox
  steps:
    - open: {}
    - send: {script: [{do: spawn, argv: [sh, -c, "echo up; sleep 3600"]}, {do: readline}, {do: kill}, {do: wait}]}
      expect: {end: {data: [up, {$either: [137, 143]}]}}

- name: sandbox/cancel
  rule: Cancelling a turn ends its commands, while other sessions' calls are answered all along.
  env: *sandbox
  steps:
    - open: {}
    - begin: {script: [{do: shell, script: "echo $$ > pid; exec sleep 3600"}]}
    - send: &alive {session: other, script: [{do: shell, script: "kill -0 $(cat pid)"}]}
      until: {end: {data: [{exitCode: 0}]}}
    - cancel: {turn: 1}
    - finish: {turn: 1}
      expect: &cancelled {end: {status: cancelled}}
    - send: *alive
      until: {end: {data: [{exitCode: 1}]}}

- name: sandbox/outlive
  rule: A process spawned to outlive its turn survives that turn's cancellation, and loses no output.
  env: *sandbox
  steps:
    - open: {}
    - begin: {script: [{do: spawn, argv: [cat], outlive: true}, {do: log, text: spawned}, {do: readline}]}
      expect: {logs: [spawned]}
    - cancel: {turn: 1}
    - finish: {turn: 1}
      expect: *cancelled
    - send: {script: [{do: stdin, text: "still here\n"}, {do: readline}]}
      expect: {end: {data: [still here]}}

- name: sandbox/lease_broken
  rule: When the lease breaks, calls that wait on it fail, so that teardown can finish.
  env: *sandbox
  steps:
    - open: {flags: {count: true, teardown: [{do: run, argv: ["true"]}]}}
    - begin: {script: [{do: shell, script: "touch up; sleep 3600"}]}
    - shell: {script: ls}
      until: {stdout: "up\n"}
    - drop: {}
    - open: {attempt: observer}
    - send: {attempt: observer, script: [{do: counts}]}
      until: {end: {data: [{cleanups: {a: 1}, teardowns: {a: 1}}]}}

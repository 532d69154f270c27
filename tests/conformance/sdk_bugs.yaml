# For each scripted case, a bug to plant in a copy of the Python SDK, and words of the miss that it must cause.
# An edit is [module, text, its replacement].
events/echo:
  edits: [[_wire, 'role, self._text(event["text"])', 'role, self._text(event["text"]).strip()']]
  miss: "events[0].text: expected"
events/every_type:
  edits: [[_wire, '_name(event, "parentCallId")', '""']]
  miss: 'events[7].parentCallId: expected "s1", got nothing'
events/every_tool:
  edits: [[_wire, "get(name.upper(),", 'get(name.upper().replace("EDIT", "WRITE"),']]
  miss: 'expected "file_edit", got "file_write"'
events/absent_null_and_zero:
  edits: [[_values, "if value is ABSENT:", "if value is ABSENT or value is None:"]]
  miss: "events[1].output: expected null, got nothing"
events/order:
  edits:
    - &hold_back [_outbox, "if self._waiting:", "if self._waiting and (self._closed or not self._merge):"]
    - [_outbox, "append((data, ends_batch))", "insert(1, (data, ends_batch))"]
  miss: 'events[1].type: expected "thinking", got "message"'
events/streaming:
  edits: [*hold_back]
  miss: "s, events: expected"
events/flood:
  edits: [*hold_back, [_outbox, "= deque()", "= deque(maxlen=10_000)"]]
  miss: expected a length of 20000
events/big_integers:
  edits: [[_context, 'flags_json or "{}"', 'flags_json or "{}", parse_int=float']]
  miss: expected 9007199254740993, got 9007199254740992.0
events/broken_unicode:
  edits: [[_values, "if text.isascii() else", "if True else"]]
  miss: surrogates not allowed
events/big_value:
  edits: [[_wire, "MAX_MESSAGE - (64 << 10)", "4 << 20"]]
  miss: expected a length of 50000000

turns/end:
  edits: [[_wire, "line(turn.coverage_note, 4096)", '""']]
  miss: "end.coverageNote: expected"
turns/context:
  edits: [[_context, "start.model or None", "start.model"]]
  miss: 'model: expected null, got ""'
turns/files:
  edits: [[_wire, "file.data)", "file.data[:PIECE])"]]
  miss: "size: expected 8000000, got 1048576"
turns/attachments:
  edits: [[_reports, "pb.Attachment(name,", 'pb.Attachment("raw.jsonl",']]
  miss: "artifacts.raw.jsonl: expected"
turns/secrets:
  edits: [[_reports, "turn.add_secrets([secret])", "pass"]]
  miss: "secrets: expected something with"
turns/telemetry:
  edits: [[_context, "env, dict(self._headers))", "env, {})"]]
  miss: "headers.traceparent: expected"
turns/shared_receiver:
  edits: [[_service, "agent.tracing.shared_receiver", "False"]]
  miss: "tracing.sharedReceiver: expected true"
usage/adds_up:
  edits: [[_wire, "(summed[name] or 0) + count", "count"]]
  miss: "inputTokens: expected 2, got 1"
usage/from_setup:
  edits: [[_reports, "self._deferred.append((what, add))", "pass"]]
  miss: "inputTokens: expected 5, got 1"
usage/unknown_stays_unknown:
  edits: [[_wire, "getattr(total, name) for", "getattr(total, name) or 0 for"]]
  miss: "inputTokens: expected nothing, got 0"
usage/negative:
  edits: [[_wire, "if not 0 <= count < math.inf:", "if False:"]]
  miss: "step 2 (send): usage must be finite and not negative"
failure/exception:
  edits: [[_wire, 'line(frames)', '""']]
  miss: "failure.stack: expected"
failure/retryable:
  edits: [[_wire, "failed.retryable = True", "pass"]]
  miss: "failure.retryable: expected true"
failure/long_message:
  edits: [[_wire, "line(message)", "line(message, 1000)"]]
  miss: "failure.message: expected"
cancel/keeps_usage:
  edits: [[_reports, "added_usage=[usage]", "added_usage=[]"]]
  miss: "step 4 (finish): usage: expected"
cancel/overtakes_send:
  edits: [[_attempt, "self._cancelled_early.add(number)", "pass"]]
  miss: "step 4 (send): this had not finished"
cancel/only_that_turn:
  edits: [[_attempt, "if job := self._turns.get(number):", "for job in list(self._jobs):"]]
  miss: only in answer to CancelTurn
cancel/the_call:
  edits: [[_service, "job.cancel()", "pass"]]
  miss: got "FAILED_PRECONDITION"

sessions/memory:
  edits: [[_session, "if id and self._id is None:", "if id:"]]
  miss: expected "first", got "second"
sessions/isolation:
  edits: [[_attempt, "setdefault(request.session_key,", 'setdefault("",']]
  miss: 'id: expected null, got "x"'
sessions/parallel:
  edits: [[_attempt, "Session())\n        if self.reports.turn_of(session):", "Session())\n        if self._turns:"]]
  miss: 'step 3 (send): code: expected "OK", got "FAILED_PRECONDITION"'
sessions/hold_and_take:
  edits: [[_session, "value, self._held = self._held, None", "value = self._held"]]
  miss: "end.data[1]: expected null"
sessions/earlier_context:
  edits: [[_attempt, "self._turns.pop(turn.number, None)", "ctx.session = Session()"]]
  miss: "step 3 (send): events: expected"
sessions/approvals:
  edits: [[_wire, "in request.responses]", "in request.responses[:1]]"]]
  miss: "responses: expected"

hooks/setup:
  edits: [[_attempt, "self.manifest_json,", '"",']]
  miss: "ready.manifest: expected"
hooks/once:
  edits: [[_attempt, "(*closers, self._cleanup)", "(*closers, self._cleanup, self._cleanup)"]]
  miss: "cleanups.a: expected 1, got 2"
hooks/setup_throws:
  edits: [[_attempt, "if self.agent.teardown:", "if self.agent.teardown and self.ready:"]]
  miss: &no_teardown "teardowns.a: expected 1, got nothing"
hooks/teardown_throws:
  edits: [[_service, "failures := attempt.task.result()", "failures := []"]]
  miss: "step 2 (teardown): failure: expected"
hooks/teardown_stops_turns:
  edits: [[_attempt, "pb.TurnStatus.CANCELLED", "pb.TurnStatus.COMPLETED"]]
  miss: "step 4 (finish): end: expected nothing or"
hooks/lease_closed:
  edits: [[_service, "    finally:\n        _abandon(attempt)", "    finally:\n        pass"]]
  miss: "cleanups.a: expected 1, got nothing"
hooks/lease_broken_in_setup:
  edits: [[_attempt, "self.agent.setup, cancellable=True", "self.agent.setup, cancellable=False"]]
  miss: *no_teardown
runner/killed:
  edits: [[_service, "attempt.calls.close()\n    _end_with_lease(attempt)", "attempt.calls.close()"]]
  miss: &still_open "open: expected 1, got 2"
runner/frozen:
  edits: [[_transport, "PING_EVERY = 30.0", "PING_EVERY = 7200.0"]]
  miss: *still_open
serving/busy:
  edits: [[_service, "<= len(self._attempts)", "< len(self._attempts)"]]
  miss: expected "busy", got "ready"
serving/drain_mid_turn:
  edits: [[_health, "_NOT_SERVING if self._draining.is_set() else _SERVING", "_SERVING"]]
  miss: "serving: expected false, got true"
serving/stop_mid_turn:
  edits: [[_service, "attempt.stopped = True", "pass"]]
  miss: "step 6 (finish): failure: expected"
serving/stdin_mid_turn:
  edits: [[_server, "lambda: transport.call_soon_threadsafe(stop)", "lambda: transport.call_soon_threadsafe(service.drain)"]]
  miss: "step 4 (exit): this had not finished"
serving/unknown_answer:
  edits: [[_wire, "in request.responses]", "in request.responses if each.option_id or each.text]"]]
  miss: "responses: expected"

sandbox/run:
  edits: [[_sandbox, '_text(cwd or "")', '""']]
  miss: "end.data[3].stdout: expected"
sandbox/files:
  edits: [[_sandbox, "append or start > 0", "True"]]
  miss: got "a longer text
sandbox/big_data:
  edits: [[_sandbox, "append or start > 0", "append"]]
  miss: "size: expected 6000000"
sandbox/errors:
  edits: [[_process, 'NOT_FOUND: "not_found"', 'NOT_FOUND: "other"']]
  miss: expected "not_found", got "other"
sandbox/refusals:
  edits: [[_process, 'reply.error.code, "other"', 'reply.error.code, "not_found"']]
  miss: expected "other", got "not_found"
sandbox/endless_output:
  edits:
    - [_process, "MAX_UNREAD = 256 << 20", "MAX_UNREAD = 1000"]
    - [_process, "self.fail(\n", "self.take(), (\n"]
  miss: 'error: expected "other", got nothing'
sandbox/hooks:
  edits: [[_service, "outbox = Outbox()", "outbox = Outbox(); attempt.calls.close()"]]
  miss: expected "from teardown", got "from setup"
sandbox/spawn:
  edits: [[_process, "take(newline + 1 or None)", "take()"]]
  miss: expected "one", got "one\ntwo"
sandbox/kill:
  edits: [[_process, "reply.exit_code or 0", "0"]]
  miss: expected 137 or 143, got 0
sandbox/cancel:
  edits: [[_sandbox, "self._turn(), None,", "0, None,"], [_sandbox, "await process.kill()", "pass"]]
  miss: "exitCode: expected 1, got 0"
sandbox/outlive:
  edits: [[_sandbox, "0 if outlive else self._turn()", "self._turn()"]]
  miss: expected "still here", got null
sandbox/lease_broken:
  edits: [[_service, "attempt.calls.close()", "pass"]]
  miss: *no_teardown

features/opt_in:
  edits: [[_agent, "if self.accepts_history else", "if True else"]]
  miss: "features: expected nothing"
history/as_chat_messages:
  edits: [[_history, "message.text or None", "None"]]
  miss: 'content: expected "Looking.", got null'
usage/each_report:
  edits: [[_reports, "self._runner_revision < 2", "True"]]
  miss: "step 2 (send): usage: expected"
usage/outside_turns:
  edits: [[_reports, "self._outside_turn(session, usage=usage)", "pass"]]
  miss: "step 1 (open): usage: expected"
late/between_turns:
  edits: [[_reports, 'self._keys.get(session, "")', '""']]
  miss: 'sessionKey: expected "main", got nothing'
late/during_teardown:
  edits: [[_reports, "self.teardown.put(pb.TeardownResponse(**report, session_key=key))", "pass"]]
  miss: "events: expected"
late/after_a_dropped_turn:
  edits: [[_reports, " and not turn.outbox.closed", ""], [_service, "job.cancel()", "pass"]]
  miss: "events: expected"
gateway/open:
  edits: [[_context, "repair(key), added)", "repair(key), {})"]]
  miss: token
gateway/older_runner:
  edits:
    - [_context, "await call.until()", "call.gateway = pb.Gateway(url, key)"]
  miss: unsupported
gateway/network:
  edits: [[_sandbox, 'get(info.network, "model")', 'get(info.network, "open")']]
  miss: model

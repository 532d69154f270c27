"""Draws one stored attempt: its assertions, its conversation and its diff."""

from __future__ import annotations

from collections.abc import Iterator

from niceeval.model import Assertion, AttemptResult, Event, Evidence, FileChange, TurnRecord
from niceeval.model.connections import RefusedConnection
from niceeval.model.simulations import Simulation
from niceeval.model.text import count, printable, shorten, show
from niceeval.model.turns import turn_was_timed
from niceeval.terminal.figures import duration, number, one_line
from niceeval.terminal.lines import COLOURS, MARKS, Line, findings, indented, title_of

SHORT_VALUE = 300
SHORT_LINES = 8
SHORT_LIST = 60
_WHOLE = 1 << 30


def attempt_lines(
    result: AttemptResult, evidence: Evidence, *, full: bool, case: object = None
) -> Iterator[Line]:
    """Yields an attempt's error, assertions, transcript and log. Without `full`, long parts are cut."""
    if result.error:
        yield from indented(result.error, style="yellow")
    if result.stack:
        frames = result.stack.strip().split("\n")
        yield from indented("\n".join(frames if full else frames[-12:]), 4, "dim")
    for text in result.warnings:
        yield from indented(text, style="yellow")
    for index, why in enumerate(result.retried, 1):
        yield from indented(f"Try {index} was given up: {why}", style="dim", most=None if full else 2)
    units = result.metric_units or {}
    metrics = [f"{name}: {number(value)} {units.get(name, '')}" for name, value in result.metrics.items()]
    logs = evidence.logs if full else evidence.logs[-10:]
    # What did not pass must not be lost in the middle of a long list.
    brief = not full and len(result.assertions) > SHORT_LIST
    assertions = [each for each in result.assertions if not (brief and each.outcome == "passed")]
    sections = {
        "Case": list(_case(case, full)),
        "Assertions": [line for each in assertions for line in _assertion(each, evidence)],
        "Metrics": [Line(f"  {one_line(text.rstrip())}") for text in metrics],
        "Transcript": list(_conversation(evidence, full)),
        "Changed files": [Line(f"  {one_line(each.path)}", "", each.change) for each in evidence.diff],
        "Refused connections": [_refused(each) for each in result.refused_connections],
        "Log": [line for each in logs for line in _text(f"{each.source}: {each.text}", 2, full)],
    }
    for title, lines in sections.items():
        if lines:
            yield from (Line(), Line(title, "bold"), *(lines if full else _ends(lines)))


def _refused(each: RefusedConnection) -> Line:
    asker = ", by the eval" if each.by == "eval" else ""
    times = f", {each.count:,} times" if each.count > 1 else ""
    return Line(f"  {one_line(each.host)}:{each.port}", "", f"{one_line(each.reason)}{asker}{times}")


def diff_lines(changes: list[FileChange]) -> Iterator[Line]:
    """Yields each change's patch in colour, or only its path if it has no patch."""
    for change in changes:
        for line in printable(change.patch or f"{change.path} ({change.change})").rstrip("\n").split("\n"):
            yield Line(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""))


def _case(case: object, full: bool) -> Iterator[Line]:
    fields = case if isinstance(case, dict) else {} if case is None else {"value": case}
    for name, value in fields.items():
        yield from _text(f"{name}: {value if isinstance(value, str) else show(value, _WHOLE)}", 2, full)


def _ends(lines: list[Line]) -> list[Line]:
    if len(lines) <= 2 * SHORT_LIST:
        return lines
    gap = Line(f"  … {count(len(lines) - 2 * SHORT_LIST, 'more line')}; --full shows them", "dim")
    return [*lines[:SHORT_LIST], gap, *lines[-SHORT_LIST:]]


def _assertion(assertion: Assertion, evidence: Evidence) -> Iterator[Line]:
    traits = (
        assertion.location,
        assertion.severity == "soft" and "soft",
        assertion.points and f"{assertion.points:g} points",
        assertion.optional and "optional",
        assertion.unverified and "unverified",
    )
    aside = one_line("  ".join(str(each) for each in traits if each))
    yield Line(f"  {MARKS[assertion.outcome]} {title_of(assertion)}", COLOURS[assertion.outcome], aside)
    if assertion.outcome != "passed" or assertion.judge_call is not None or assertion.score != 1:
        yield from findings(assertion, 4)
    if assertion.judge_call is not None and assertion.judge_call < len(evidence.judge_calls):
        for claim in evidence.judge_calls[assertion.judge_call].claims:
            outcome = "passed" if claim.holds else "failed"
            yield Line(
                f"    {MARKS[outcome]} {one_line(claim.text)}", COLOURS[outcome], one_line(claim.reason)
            )


def _conversation(evidence: Evidence, full: bool) -> Iterator[Line]:
    turns = {record.turn: record for record in evidence.turns}
    sessions = len({record.session for record in evidence.turns})
    # Parallel sessions interleave, so events are grouped by turn. Those outside one follow the last begun.
    begun, keyed = 0, []
    for event in evidence.events:
        begun = max(begun, event.turn)
        keyed.append(((event.turn or begun, not event.turn), event))
    names: dict[str, str] = {}
    begins = {each.turns[0]: each for each in evidence.simulations if each.turns}
    ends = {each.turns[-1]: each for each in evidence.simulations if each.turns}
    ending = None
    for _, event in sorted(keyed, key=lambda pair: pair[0]):
        if ending and event.turn != ending.turns[-1]:
            yield from _ending(ending, sessions > 1, full)
            ending = None
        if record := turns.pop(event.turn, None):
            yield from _history(record, sessions > 1, full)
            if record.turn in begins:
                yield from _user(begins[record.turn], sessions > 1, full)
            ending = ends.get(record.turn)
            yield _turn(record, sessions > 1)
        text, style = describe_event(event, names, _WHOLE if full else SHORT_VALUE)
        yield from _text(text, 6 if event.parent_call_id else 4, full, style)
        if event.cut:
            yield Line("      (stored cut)", "dim")
    if ending:
        yield from _ending(ending, sessions > 1, full)
    for each in evidence.simulations:
        if not each.turns:
            yield from (*_user(each, sessions > 1, full), *_ending(each, sessions > 1, full))
    for record in evidence.turns:
        if record.has_data:
            yield from _text(f"data of turn {record.turn}: {show(record.data, _WHOLE)}", 2, full)


def _history(record: TurnRecord, name_session: bool, full: bool) -> Iterator[Line]:
    if record.history:
        title = f"  history, session {record.session}" if name_session else "  history"
        yield Line(one_line(title), "magenta", "given to the agent; not its work")
    limit = _WHOLE if full else SHORT_VALUE
    for message in record.history:
        if message.text:
            yield from _text(f"seeded {message.role}: {message.text}", 4, full, "dim")
        for call in message.tool_calls:
            yield from _text(f"seeded → {call.name} {show(call.input, limit)}", 4, full, "dim")
            yield from _text(f"seeded ← {call.name} {call.status} {show(call.output, limit)}", 4, full, "dim")


def _user(simulation: Simulation, name_session: bool, full: bool) -> Iterator[Line]:
    title = f"  simulated user, session {simulation.session}" if name_session else "  simulated user"
    yield Line(one_line(title), "magenta", one_line(simulation.model or f"function {simulation.function}"))
    for label, text in (("goal", simulation.goal), ("persona", simulation.persona)):
        if text:
            yield from _text(f"{label}: {text}", 4, full)


def _ending(simulation: Simulation, name_session: bool, full: bool) -> Iterator[Line]:
    session = f" in session {simulation.session}" if name_session else ""
    return _text(f"simulation ended{session}: {simulation.explain_ending()}", 2, full, "magenta")


def _turn(record: TurnRecord, name_session: bool) -> Line:
    session = f", session {record.session}" if name_session else ""
    lost = f"  partial: {shorten(record.coverage_note, 200)}" if record.coverage == "partial" else ""
    files = "".join(f"  with {file.name}" for file in record.files)
    took = duration(record.duration_ms) if turn_was_timed(record) else "time unknown"
    aside = f"{record.status}  {took}{files}{lost}"
    return Line(one_line(f"  turn {record.turn}{session}"), "cyan", one_line(aside))


def describe_event(event: Event, names: dict[str, str], limit: int) -> tuple[str, str]:
    """Returns an event's text and style. `names` collects each call's name, for its result."""

    def value(given: object) -> str:
        return "" if given is None else f" {show(given, limit)}"

    match event.type:
        case "message":
            return f"{event.role}: {event.text}", "bold" if event.role == "user" else ""
        case "action.called":
            names[event.call_id] = event.name
            return f"→ {event.name}{value(event.input)}", ""
        case "subagent.called":
            names[event.call_id] = event.name
            return f"→ subagent {event.name}", ""
        case "action.result" | "subagent.completed":
            style = "dim" if event.status == "completed" else "red"
            return f"← {names.get(event.call_id, 'unknown')} {event.status}{value(event.output)}", style
        case "input.requested":
            options = "/".join(option.id for option in event.request.options) or "text"
            return f"? {event.request.prompt or event.request.action} [{options}]", "yellow"
        case "thinking":
            return f"thinking: {event.text}", "dim"
        case "compaction":
            return f"compaction {event.reason}", "dim"
        case "error":
            return f"error: {event.message}", "red"
        case "command":
            ending = "did not finish" if event.exit_code is None else f"exit {event.exit_code}"
            return f"eval ran: {event.command}  ({ending})\n{event.stdout}{event.stderr}".rstrip(), "dim"


def _text(text: str, depth: int, full: bool, style: str = "") -> Iterator[Line]:
    if full:
        return indented(text, depth, style)
    return indented(shorten(text, 2 * SHORT_VALUE), depth, style, SHORT_LINES)

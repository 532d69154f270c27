"""Prints what the agent does. Its text is masked and made printable, and never starts a line as ours does."""

import os
import sys

from rich.console import Console

from niceeval.model import AgentEvent, Event, Exchange, InputRequest, Pricer, Subscriber, Transcript
from niceeval.model.text import printable, shorten, show
from niceeval.results.secrets import Secrets, secrets_in
from niceeval.terminal import figures

SHORT = 300


class Screen(Subscriber):
    """Prints a transcript as it grows."""

    def __init__(self, price: Pricer, verbose: bool) -> None:
        self.verbose = verbose
        self.secrets = Secrets(secrets_in(os.environ))
        self._price = price
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._transcript, self._known = Transcript(), 0

    def follow(self, transcript: Transcript) -> None:
        self._transcript, self._known = transcript, 0
        transcript.subscribers.append(self)

    def say(self, text: str, style: str = "dim", mark: str = "", depth: int = 0) -> None:
        self.secrets.add_for_run(self._transcript.secrets[self._known :])
        self._known = len(self._transcript.secrets)
        lead = "  " * (depth + 1) + (f"{mark} " if mark else "")
        lines = printable(self.secrets.mask(text).replace("\r\n", "\n"))
        self._console.print(lead + lines.replace("\n", "\n" + " " * len(lead)), style=style)

    def on_event(self, event: Event) -> None:
        if event.type != "command" and (line := self._describe(event)):
            self.say(*line, depth=1 if event.parent_call_id else 0)

    def on_log(self, source: str, text: str) -> None:
        self.say(self._cut(text), mark="log:")

    def on_warning(self, text: str) -> None:
        self.say(text, "yellow", "!")

    def ask(self, request: InputRequest) -> None:
        """Prints a request whole, since a person must see all that they approve."""
        subject = request.action if request.input is None else f"{request.action} {_whole(request.input)}"
        parts = (request.prompt, request.display, subject.strip())
        self.say("\n".join(dict.fromkeys(filter(None, parts))) or request.id, "bold yellow", "?")
        for number, option in enumerate(request.options, 1):
            label = "" if option.label.casefold() in ("", option.id.casefold()) else f" ({option.label})"
            self.say(f"{option.id}{label}", "yellow", f"{number}.", depth=1)

    def on_turn_end(self, turn: Exchange) -> None:
        record = turn.record
        if record.has_data:
            self.say(self._value(record.data), "", "data:")
        for name, data in self._transcript.evidence.artifacts.items():
            self.say(f"{name}, {len(data):,} bytes", mark="attached:")
        self._transcript.evidence.artifacts.clear()
        spend = record.spend(self._price)
        tokens = spend.usage.total_tokens if spend.usage else None
        parts = [record.status, figures.duration(record.duration_ms)]
        if tokens is None:
            parts.append("tokens unknown")
        else:
            parts.append(f"{'' if spend.usage_complete else 'at least '}{figures.tokens(tokens)} tokens")
        if spend.cost is not None:
            parts.append(f"{'' if spend.cost_complete else 'at least '}{figures.dollars(spend.cost)}")
        if record.coverage == "partial" and record.status in ("completed", "failed", "waiting"):
            parts.append(f"events are missing: {record.coverage_note or 'no reason given'}")
        self.say(f"[{', '.join(parts)}]", "dim" if record.status in ("completed", "waiting") else "red")

    def _describe(self, event: AgentEvent) -> tuple[str, str, str] | None:
        """An event's text, style and mark. A request is shown when it can be answered."""
        match event.type:
            case "message":
                return event.text, "", "●" if event.role == "assistant" else "user:"
            case "action.called":
                return f"{event.name} {self._value(event.input)}".rstrip(), "cyan", "→"
            case "subagent.called":
                return f"subagent {event.name}", "cyan", "→"
            case "action.result" | "subagent.completed":
                text = f"{event.status} {self._value(event.output)}".rstrip()
                return text, "dim" if event.status == "completed" else "red", "←"
            case "thinking":
                return self._cut(event.text), "dim italic", "thinking:"
            case "compaction":
                return event.reason, "dim", "compacted:"
            case "error":
                return event.message, "red", "error:"
        return None

    def _value(self, value: object) -> str:
        return "" if value is None else _whole(value) if self.verbose else show(value, SHORT)

    def _cut(self, text: str) -> str:
        return text if self.verbose else shorten(text, SHORT)


def _whole(value: object) -> str:
    return show(value, sys.maxsize - 1)

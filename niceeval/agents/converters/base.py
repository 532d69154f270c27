"""What the coding agents' converters share."""

import abc
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from niceeval.agents.converters import tools
from niceeval_sdk import ABSENT, AgentContext, InputResponse, Retryable, Turn, events
from niceeval_sdk.converters import Converter
from niceeval_sdk.converters._errors import ApiFailure
from niceeval_sdk.converters._usage import is_whole
from niceeval_sdk.events import CallStatus, Tool

_STATUS = re.compile(r"(?:status|code|error)\W{0,4}([45]\d\d)\b|^([45]\d\d)\b", re.IGNORECASE)
_TRANSIENT = re.compile(
    r"connect|timed? ?out|overload|high demand|at capacity|rate.?limit|fetch failed|sending request",
    re.IGNORECASE,
)
_MAX_COUNT = 2**48


class AgentBroke(Exception):
    """The agent could not run, as with a bad API key. The attempt is errored, not failed."""

    hide_traceback = True
    """The message says all there is to say."""


def api_error(message: str, status: Any = None, *, headers: Any = None, body: Any = "") -> Exception:
    """Makes the exception for a failed model request.

    After an outage or a rate limit it is `Retryable`, with the delay in `headers`, `body` or `message`.
    """
    if not isinstance(status, int):
        status = int(found[1] or found[2]) if (found := _STATUS.search(message)) else None
    failure = ApiFailure(status, f"{message} {body}", headers)
    if failure.quota_spent:
        return AgentBroke(f"{message} (the quota is spent: add credit, or use another key)")
    if status in (401, 403):
        return AgentBroke(f"{message} (HTTP {status}: check the key, `api_key_env` and `base_url`)")
    if failure.transient or (status is None and (_TRANSIENT.search(message) or failure.retry_after)):
        return Retryable(message, retry_after=failure.retry_after)
    return AgentBroke(message)


def tokens(input: Any, output: Any, cache_read: Any = 0, cache_write: Any = 0) -> Counter[str]:
    """Checks token counts that do not overlap, and names them as `report_usage` does. None is left out."""
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    given = zip(names, (input, output, cache_read or 0, cache_write or 0), strict=True)
    counts = {name: count for name, count in given if count is not None}
    if not all(type(count) is int and 0 <= count < _MAX_COUNT for count in counts.values()):
        raise ValueError(f"{counts} are not token counts")
    return Counter(counts)


def has_input(counts: Counter[str]) -> bool:
    """Whether a request's input is known. None is empty, so zero is an agent's way to say that it is not."""
    return "input_tokens" in counts and counts.total() > counts["output_tokens"]


def tokens_with_cache(input: Any, output: Any, cache_read: Any = 0, cache_write: Any = 0) -> Counter[str]:
    """Makes `tokens` from an input count that includes the cached tokens."""
    return tokens(input - (cache_read or 0) - (cache_write or 0), output, cache_read, cache_write)


def text_of(content: Any) -> Any:
    """Content blocks as one text, where text is all that they hold."""
    if isinstance(content, list) and all(isinstance(b, dict) and "text" in b for b in content):
        return "\n".join(block["text"] for block in content)
    return content


class LineConverter(Converter):
    """The base class of converters that read a coding agent's JSON lines, for a whole conversation.

    A line that cannot be read makes coverage partial.

    Args:
        ctx: If given, events and usage are reported at once. If not, the events are in the `Turn` that `end`
            returns.
        workdir: The agent's folder. Target paths inside it are made relative.
    """

    _results_in_order = False

    def __init__(self, ctx: AgentContext | None = None, *, workdir: str = "") -> None:
        super().__init__(ctx)
        self.session_id = ""
        self.ended = False
        """The agent has said that the turn is over."""
        self.waiting = False
        """The agent has asked for approval."""
        self.replies: list[dict[str, Any]] = []
        """Messages for the agent's input, for the caller to send and clear."""
        self._workdir = workdir
        self._source = ""
        self._called: set[str] = set()
        self._unanswered: set[str] = set()
        self._reads: dict[str, list[str]] = {}
        self._streamed: dict[str, Counter[str]] = {}

    def feed(self, item: Any, source: str = "") -> None:
        """Reads one line. A blank line is ignored.

        Args:
            item: The line, as text or parsed JSON.
            source: The path of the file that it is from. Empty for stdout.
        """
        self._source = source
        if not isinstance(item, str) or item.strip():
            super().feed(item)

    def answer(self, responses: Sequence[InputResponse]) -> None:
        """Answers the request that the agent waits on, through `replies`. No `responses` stops that turn.

        Only `ClaudeCode` and `Acp` can wait. The others raise NotImplementedError.
        """
        raise NotImplementedError

    def end(self) -> Turn:
        """Finishes the turn and returns it. The converter is then ready for the next turn.

        Raises:
            Retryable: The model's API had an outage or a rate limit.
            AgentBroke: The API failed in another way, or the output stopped before the turn's end.
        """
        try:
            if self.waiting:
                self._status, self._fatal_error = "waiting", None
            elif self._unanswered:
                self._unanswered.clear()
                self._calls.round += 1
                self._lose("a call had no result when the turn ended")
            return super().end()
        finally:
            self._events, self._gaps, self._status = [], {}, "completed"
            self._fatal_error, self.ended, self._data = None, False, ABSENT

    def _reduce(self, item: Any) -> None:
        line = json.loads(item) if isinstance(item, str) else item
        if not isinstance(line, dict):
            raise TypeError("a line is not a JSON object")
        self._read(line)

    @abc.abstractmethod
    def _read(self, line: dict[str, Any]) -> None: ...

    def _check_ended(self) -> None:
        if not (self.ended or self.waiting):
            raise AgentBroke("its output stopped before the end of the turn")

    def _capture(self, session_id: str) -> None:
        if not isinstance(session_id, str):
            raise TypeError("a session's id is not text")
        self.session_id = session_id
        self._session.capture(session_id)

    def _unknown(self, what: str, kind: Any) -> None:
        self._lose(f"unknown {what} {kind!r}")

    def _say(self, text: str, parent: str = "") -> None:
        if text:
            self._emit(events.message(text, parent_call_id=parent))

    def _think(self, text: str, parent: str = "") -> None:
        if text:
            self._emit(events.thinking(text, parent_call_id=parent))

    def _call(
        self, id: str, name: str, input: Any, parent: str = "", kind: tuple[Tool, list[str]] | None = None
    ) -> None:
        tool, targets = kind or tools.classify(name, input)
        targets = tools.localise(tool, targets, self._workdir)
        distinct = self._calls.unused_id(id or "")
        self._emit(events.action_called(id, name, input, tool=tool, targets=targets, parent_call_id=parent))
        self._called.add(id)
        self._unanswered.add(distinct)
        if skills := tools.skills_read(tool, targets):
            self._reads[distinct] = skills
        if tool == "agent_task":
            self._emit(events.subagent_called(id, targets[0] if targets else name, parent_call_id=parent))

    def _result(
        self, id: str, output: Any, status: CallStatus, parent: str = "", code: int | None = None, **call: Any
    ) -> None:
        """Reports a result. `call` is its call's `name` and `input`, where the agent repeats them."""
        answered = self._answered_by(id, parent, **call)
        self._emit(events.action_result(id, output, status=status, code=code, parent_call_id=parent), **call)
        if id not in self._called:
            self._lose("a result belongs to no call")
        if answered:
            self._unanswered.discard(answered.id)
            for skill in self._reads.pop(answered.id, ()):
                if status == "completed":
                    self._loaded(f"{answered.id}:{skill}", skill, parent)

    def _loaded(self, id: str, skill: str, parent: str = "") -> None:
        """Reports a `load_skill` call for a skill that the agent loaded without such a tool."""
        self._call(id, "load_skill", {"name": skill}, parent, ("load_skill", tools.skill_names(skill)))
        self._result(id, ABSENT, "completed", parent)

    def _returned(self, id: str, output: Any, status: CallStatus, parent: str = "") -> None:
        self._emit(events.subagent_completed(id, output, status=status, parent_call_id=parent))

    def _spend(self, model: str, counts: Counter[str], requests: int = 1, cost: float | None = None) -> None:
        known = dict(counts)
        if requests and not has_input(counts):
            known = {"output_tokens": counts["output_tokens"]} if counts["output_tokens"] else {}
        if not known:
            self._count(None, {"requests": requests})
            return
        # An agent works its cost out from the tokens, so that is no more complete than they are.
        priced = {"cost_usd": cost} if cost and is_whole(known) else {}
        self._count(model, {**known, "requests": requests, **priced})
        self._streamed.setdefault(model, Counter()).update(counts)

    def _settle(self, totals: Mapping[str, Counter[str]], costs: Mapping[str, float]) -> None:
        """Adds what the agent's totals hold beyond the requests seen one by one."""
        seen, self._streamed = self._streamed, {}
        # The totals may know a model by another name. A cost under that one would bill its tokens twice.
        renamed = sum((counts for model, counts in seen.items() if model not in totals), Counter[str]())
        costs = {} if renamed else costs
        for model, total in totals.items():
            cost = costs.get(model) if has_input(total) else None
            unseen = total - seen.get(model, Counter())
            rest, renamed = unseen - renamed, renamed - unseen
            if rest or cost:
                self._spend(model, Counter({name: rest[name] for name in total}), 0, cost)
        self._streamed = {}

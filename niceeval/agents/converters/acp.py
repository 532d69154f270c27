"""The client's side of the Agent Client Protocol, version 1."""

import base64
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from niceeval.agents.converters import tools
from niceeval.agents.converters.base import AgentBroke, LineConverter, api_error
from niceeval_sdk import ABSENT, AgentContext, Attachment, InputResponse, Turn, events
from niceeval_sdk.events import CallStatus, Tool

_KINDS: dict[str, Tool] = {
    "read": "file_read",
    "edit": "file_edit",
    "delete": "file_edit",
    "move": "file_edit",
    "search": "grep",
    "execute": "shell",
    "fetch": "web_fetch",
}
_CHUNKS = {"agent_message_chunk": events.message, "agent_thought_chunk": events.thinking}
_QUIET = {
    *("user_message_chunk", "plan", "available_commands_update", "current_mode_update"),
    *("config_option_update", "session_info_update", "usage_update"),
}
_OPTION_IDS = {"allow_once": "approve", "reject_once": "deny"}
Json = dict[str, Any]


class Acp(LineConverter):
    """Converts the Agent Client Protocol, acting as the client.

    Call `prompt` to begin a turn, and send the agent what appears in `replies`. Coverage is never complete,
    because agents choose what they report over this protocol.

    Args:
        ctx: See `LineConverter`.
        workdir: The session's folder.
        mcp_servers: The MCP servers, in the form that `session/new` takes.
        model: The model to select. If the agent offers no way to, `end` raises `AgentBroke`.
        reasoning_effort: The effort to select, with the same rule.
        config: Values for the session's config options, by their ids, with the same rule.
    """

    def __init__(
        self,
        ctx: AgentContext | None = None,
        *,
        workdir: str = "",
        mcp_servers: Sequence[Json] = (),
        model: str | None = None,
        reasoning_effort: str | None = None,
        config: Json | None = None,
    ) -> None:
        super().__init__(ctx, workdir=workdir)
        self._servers = list(mcp_servers)
        self._choices = {"model": model, "thought_level": reasoning_effort}
        self._config = config or {}
        self._ids = itertools.count(1)
        self._awaited: dict[int, Callable[[Json], None]] = {}
        self._takes_images = False
        self._chunk_kind, self._chunks = "", list[str]()
        self._open: dict[str, list[Json]] = {}
        self._denied: set[str] = set()
        self._asked: Json = {}
        self._options: dict[str, Json] = {}

    def prompt(self, text: str, files: Sequence[Attachment] = ()) -> None:
        """Begins a turn with `text`, and opens the session first if needed.

        Of `files`, only images are sent, and only if the agent accepts them.
        """

        def ask() -> None:
            images = [f for f in files if self._takes_images and f.mime_type.startswith("image/")]
            content = [{"type": "text", "text": text}] + [
                {"type": "image", "mimeType": f.mime_type, "data": base64.b64encode(f.data).decode()}
                for f in images
            ]
            self._request("session/prompt", {"sessionId": self.session_id, "prompt": content}, self._finish)

        def initialized(result: Json) -> None:
            abilities = result.get("agentCapabilities", {}).get("promptCapabilities", {})
            self._takes_images = bool(abilities.get("image"))
            remote = result.get("agentCapabilities", {}).get("mcpCapabilities", {}).get("http")
            if not remote and any("url" in server for server in self._servers):
                self._stop(AgentBroke("it cannot use an MCP server at a URL"))
                return
            self._request("session/new", {"cwd": self._workdir, "mcpServers": self._servers}, opened)

        def opened(session: Json) -> None:
            self._capture(session["sessionId"])
            self._request_each(self._settings(session), ask)

        if self.session_id:
            ask()
        else:
            self._request("initialize", {"protocolVersion": 1, "clientCapabilities": {}}, initialized)

    def answer(self, responses: Sequence[InputResponse]) -> None:
        """Answers the permission request with the first response. No `responses` cancels the turn."""
        self.waiting = False
        option = self._options.get((responses and responses[0].option_id) or "deny") if responses else None
        if not (option and option["kind"].startswith("allow")):
            self._denied.add(self._asked["params"]["toolCall"]["toolCallId"])
        if not responses:
            self._send(method="session/cancel", params={"sessionId": self.session_id})
        chosen = (
            {"outcome": "selected", "optionId": option["optionId"]} if option else {"outcome": "cancelled"}
        )
        self._send(id=self._asked["id"], result={"outcome": chosen})

    def end(self) -> Turn:
        """Finishes the turn like `LineConverter.end`, but never with complete coverage."""
        turn = super().end()
        return dataclasses.replace(turn, coverage="unspecified") if turn.coverage == "complete" else turn

    def _settings(self, session: Json) -> Iterator[tuple[str, Json]]:
        offered = {option.get("category"): option["id"] for option in session.get("configOptions") or ()}
        for category, value in self._choices.items():
            if value and category in offered:
                yield "session/set_config_option", {"configId": offered[category], "value": value}
            elif value and category == "model" and session.get("models"):
                yield "session/set_model", {"modelId": value}
            elif value:
                what = "model" if category == "model" else "reasoning_effort"
                self._stop(
                    AgentBroke(f"it offers no way to set the {what}; leave that out of the experiment")
                )
        ids = [option["id"] for option in session.get("configOptions") or ()]
        for id, value in self._config.items():
            if id in ids:
                kind = {"type": "boolean"} if isinstance(value, bool) else {}
                yield "session/set_config_option", {"configId": id, "value": value} | kind
            else:
                self._stop(AgentBroke(f"config has {id!r}, and its options are: {', '.join(ids) or 'none'}"))

    def _request_each(self, requests: Iterator[tuple[str, Json]], then: Callable[[], None]) -> None:
        if request := next(requests, None):
            params = {"sessionId": self.session_id} | request[1]
            self._request(request[0], params, lambda _: self._request_each(requests, then))
        elif not self.ended:
            then()

    def _request(self, method: str, params: Json, then: Callable[[Json], None]) -> None:
        id = next(self._ids)
        self._awaited[id] = then
        self._send(id=id, method=method, params=params)

    def _send(self, **message: Any) -> None:
        self.replies.append({"jsonrpc": "2.0", **message})

    def _stop(self, error: Exception) -> None:
        self.ended, self._fatal_error = True, error

    def _read(self, line: Json) -> None:
        match line:
            case {"method": "session/update"}:
                self._update(line["params"]["update"])
            case {"method": "session/request_permission"}:
                self._must(self._ask, line)
            case {"method": _, "id": id}:
                self._send(id=id, error={"code": -32601, "message": "Method not found"})
            case {"error": error}:
                self._must(
                    lambda e: self._stop(api_error(f"{e['message']} {e.get('data') or ''}".strip())), error
                )
            case {"id": id}:
                self._must(self._awaited.pop(id), line.get("result") or {})
            case _ if not line["method"].startswith("_"):  # The protocol lets clients ignore extensions.
                self._unknown("notification", line["method"])

    def _must(self, step: Callable[[Json], None], message: Json) -> None:
        """Runs a step that the agent waits for. If it fails, the turn stops, because going on would hang."""
        try:
            step(message)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            self._stop(AgentBroke(f"it broke the protocol ({error!r}) with {message!r:.300}"))

    def _update(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if kind in _QUIET:
            return
        if kind != self._chunk_kind:
            self._flush()
        if kind in _CHUNKS:
            self._chunk_kind = kind
            self._chunks.append(update["content"]["text"] + "")
        elif kind in ("tool_call", "tool_call_update"):
            call = self._merge(update)
            if call.get("status") in ("in_progress", "completed", "failed"):
                self._announce(call)
            if call.get("status") in ("completed", "failed"):
                self._end_call(call)
        else:
            self._unknown("update", kind)

    def _flush(self) -> None:
        text, self._chunks = "".join(self._chunks), []
        if text:
            self._emit(_CHUNKS[self._chunk_kind](text))

    def _merge(self, update: Json) -> Json:
        """Merges an update into its call, whose input may come only with a later update."""
        calls, input = self._open.setdefault(update["toolCallId"], []), update.get("rawInput")
        # Agents may announce one call twice. With another input, it is another call that has the same id.
        fitting = [call for call in calls if not input or call.get("rawInput") in (input, None, {})]
        if not calls or (not fitting and update.get("sessionUpdate") == "tool_call"):
            fitting = [{"name": update.get("title") or "unknown"}]
            calls += fitting
        call = (fitting or calls)[0]
        call.update({key: value for key, value in update.items() if value is not None})
        return call

    def _announce(self, call: Json) -> None:
        id, name, input = call["toolCallId"], call["name"], call.get("rawInput", ABSENT)
        if call.get("announced"):
            return
        call["announced"] = True
        tool, targets = tools.classify(name, input)
        if tool in ("unknown", "agent_task"):
            tool, targets = _KINDS.get(call.get("kind", ""), "unknown"), []
        if tool == "shell":
            targets = targets or tools.classify("bash", input)[1] or [call.get("title", "")]
        self._call(id, name, input, kind=(tool, targets or [at["path"] for at in call.get("locations", ())]))

    def _end_call(self, call: Json) -> None:
        id = call["toolCallId"]
        self._open[id].remove(call)
        status: CallStatus = "rejected" if id in self._denied else call["status"]
        self._denied.discard(id)
        texts = [part.get("content", {}).get("text") for part in call.get("content", ())]
        self._result(
            id,
            "\n".join(filter(None, texts)) or call.get("rawOutput", ABSENT),
            status,
            name=call["name"],
            input=call.get("rawInput"),
        )

    def _ask(self, line: Json) -> None:
        self._flush()
        call = self._merge(line["params"]["toolCall"])
        self._announce(call)
        self._options = {}
        for option in line["params"]["options"]:
            id = _OPTION_IDS.get(option["kind"], option["optionId"])
            self._options[option["optionId"] if id in self._options else id] = option
        self._emit(
            events.input_requested(
                f"permission-{line['id']}",
                f"Allow {call['name']}?",
                display=call.get("title", ""),
                action=call["name"],
                input=call.get("rawInput", ABSENT),
                options={id: option["name"] for id, option in self._options.items()},
            )
        )
        self._asked, self.waiting = line, True

    def _finish(self, result: Json) -> None:
        self.ended = True
        self._flush()
        for call in list(itertools.chain(*self._open.values())):
            self._announce(call)
            if call["toolCallId"] in self._denied:
                self._end_call(call)
        if result["stopReason"] != "end_turn":
            self._fail(f"the agent stopped: {result['stopReason']}")

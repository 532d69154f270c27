"""OpenAI's Responses API."""

from typing import Any

from .. import events
from .._context import AgentContext
from .._history import chat_messages
from .._turn import TurnInput
from ..streams import Deltas
from ._items import ItemConverter
from ._usage import request_usage
from ._values import arguments, get, listed

# Events about a part of an item, which comes again whole when the item is done.
_PARTS = (
    "apply_patch_call",
    "code_interpreter_call",
    "compaction",
    "content_part",
    "custom_tool_call_input",
    "file_search_call",
    "function_call_arguments",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
    "output_item.added",
    "output_text",
    "reasoning",
    "refusal",
    "shell_call",
    "web_search_call",
)
_PROGRESS = ("keepalive", *(f"response.{name}" for name in ("queued", "in_progress", *_PARTS)))


class Responses(ItemConverter):
    """Converts OpenAI's Responses API: responses, stream events, and items such as `function_call_output`.

    Make one for each turn. `response_id` is the latest response's id, for `previous_response_id`. See
    `Converter` for `ctx` and the methods.
    """

    def __init__(self, ctx: AgentContext | None = None) -> None:
        super().__init__(ctx)
        self.response_id: str | None = None
        self._done = 0
        self._text = Deltas()
        self._ended = False

    @staticmethod
    def history(input: TurnInput) -> list[dict[str, Any]]:
        """Converts `input.history` to items, for the start of a request's `input`. Empty if there is none."""
        items: list[dict[str, Any]] = []
        for message in chat_messages(input.history):
            if message["role"] == "tool":
                output = {"call_id": message["tool_call_id"], "output": message["content"]}
                items.append({"type": "function_call_output", **output})
            elif message["content"]:
                items.append({"role": message["role"], "content": message["content"]})
            calls = message.get("tool_calls", ())
            items += [{"type": "function_call", "call_id": call["id"], **call["function"]} for call in calls]
        return items

    def _reduce(self, item: Any) -> None:
        match kind := get(item, "type"):
            case None if get(item, "output") is not None:
                self._response(item)
            case None if error := get(item, "error"):
                self._ended = True
                self._error_in_response(error)
            case "response.completed" | "response.failed" | "response.incomplete":
                self._response(get(item, "response"))
            case "response.created":
                self._ended = False
            case "response.output_text.delta":
                self._text.add(get(item, "delta"))
            case "response.output_item.done":
                self._done += 1
                if get(item, "item", "type") == "message":
                    self._text.take()
                self._item(get(item, "item"))
            case "error":
                self._ended = True
                self._error_in_response(get(item, "error") or item)
            case _ if not str(kind).startswith(_PROGRESS):
                self._item(item)

    def _item(self, item: Any) -> None:
        match get(item, "type"):
            case "mcp_approval_request":
                self._ask(get(item, "id"), get(item, "name"), arguments(get(item, "arguments")))
            case "mcp_approval_response":
                pass
            case _:
                super()._item(item)

    def _response(self, response: Any) -> None:
        done, self._done = self._done, 0
        status = get(response, "status")
        self._ended = status not in ("queued", "in_progress")
        self.response_id = get(response, "id")
        with self._reading():
            self._count(get(response, "model"), {**request_usage(get(response, "usage")), "requests": 1})
        # By position, since some servers give an item a new id in the final response.
        for item in list(listed(get(response, "output")))[done:]:
            if get(item, "type") == "message":
                self._text.take()
            with self._reading():
                self._item(item)
        self._flush()
        self._calls.round += 1
        if error := get(response, "error"):
            self._error_in_response(error)
        elif status in ("failed", "incomplete", "cancelled"):
            reason = get(response, "incomplete_details", "reason") or "no reason given"
            self._fail(f"the response is {status}: {reason}")
        elif status not in (None, "completed"):
            self._lose(f"unknown response status {status}")

    def _flush(self) -> None:
        if text := self._text.take():
            self._emit(events.message(text))

    def _check_ended(self) -> None:
        if not self._ended:
            raise ConnectionError("the Responses stream ended before its response did")

"""The items of OpenAI's Responses API, which its Agents SDK also uses."""

from typing import Any

from .. import events
from ..events import CallStatus, Tool
from ._base import APPROVAL, Converter
from ._errors import REFUSED
from ._values import arguments, get, listed, plain, result

_PATCH_TOOLS: dict[str, Tool] = {"create_file": "file_write"}


class ItemConverter(Converter):
    def _item(self, item: Any) -> None:
        id = call_id(item)
        match get(item, "type"):
            case "message":
                self._message(item)
            case "reasoning":
                parts = listed(get(item, "content") or get(item, "summary"))
                if text := "\n".join(get(part, "text") for part in parts):
                    self._emit(events.thinking(text))
            case "function_call":
                self._emit(events.action_called(id, get(item, "name"), arguments(get(item, "arguments"))))
            case "custom_tool_call":
                self._emit(events.action_called(id, get(item, "name"), get(item, "input")))
            case "function_call_output" | "custom_tool_call_output" | "apply_patch_call_output":
                self._result(id, result(get(item, "output")), _status(item))
            case "shell_call":
                action = plain(get(item, "action"))
                self._emit(
                    events.action_called(id, "shell", action, tool="shell", targets=action["commands"])
                )
            case "shell_call_output":
                self._shell_result(id, item)
            case "apply_patch_call":
                patch = plain(get(item, "operation"))
                tool = _PATCH_TOOLS.get(patch["type"], "file_edit")
                self._emit(events.action_called(id, "apply_patch", patch, tool=tool, targets=[patch["path"]]))
            case "web_search_call":
                action = plain(get(item, "action")) or {}
                if url := action.get("url"):
                    self._hosted(item, "web_search", action, get(item, "results"), "web_fetch", [url])
                else:
                    self._hosted(item, "web_search", action, get(item, "results"), "web_search")
            case "file_search_call":
                self._hosted(item, "file_search", {"queries": get(item, "queries")}, get(item, "results"))
            case "code_interpreter_call":
                self._hosted(item, "code_interpreter", {"code": get(item, "code")}, get(item, "outputs"))
            case "mcp_call":
                output = get(item, "error") or get(item, "output")
                self._hosted(item, get(item, "name"), arguments(get(item, "arguments")), output)
            case "mcp_list_tools":
                if error := get(item, "error"):
                    self._emit(events.error(str(error)))
            case "compaction":
                self._emit(events.compaction())
            case unknown:
                self._lose(f"unknown item {unknown}")

    def _result(self, id: str, output: Any, status: CallStatus, code: int | None = None) -> None:
        self._emit(events.action_result(id, output, status=status, code=code))

    def _ask(self, id: str, name: str, input: Any) -> None:
        self._emit(events.input_requested(id, f"Allow {name}?", action=name, input=input, options=APPROVAL))
        if self._status == "completed":
            self._status = "waiting"

    def _message(self, item: Any) -> None:
        texts = []
        for part in listed(get(item, "content")):
            match get(part, "type"):
                case "output_text":
                    texts.append(get(part, "text"))
                case "refusal":
                    texts.append(get(part, "refusal"))
                case unknown:
                    self._lose(f"unknown content {unknown}")
        if text := "".join(texts):
            self._emit(events.message(text))
        if any(get(part, "type") == "refusal" for part in listed(get(item, "content"))):
            self._emit(events.error(REFUSED))

    def _shell_result(self, id: str, item: Any) -> None:
        outputs = plain(get(item, "output"))
        # A command that timed out has no exit code.
        codes = [get(output, "outcome", "exit_code") for output in listed(outputs)]
        code = next((code for code in codes if code != 0), 0)
        self._result(id, outputs, _status(item) if code == 0 else "failed", code)

    def _hosted(
        self, item: Any, name: str, input: Any, output: Any, tool: Tool = "unknown", targets: Any = ()
    ) -> None:
        """A tool that OpenAI runs: one item is both the call and its result."""
        id = get(item, "id") or ""
        self._emit(events.action_called(id, name, input, tool=tool, targets=targets))
        if get(item, "status") in (None, "completed", "failed", "incomplete"):
            self._result(id, result(output), _status(item))


def _status(item: Any) -> CallStatus:
    return "failed" if get(item, "error") or get(item, "status") in ("failed", "incomplete") else "completed"


def call_id(item: Any) -> Any:
    """An item's `call_id`, even if that is empty: a call and its output have different `id`s."""
    given = get(item, "call_id")
    return (get(item, "id") or "") if given is None else given

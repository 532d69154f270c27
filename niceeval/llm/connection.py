"""One request to a model, through pydantic-ai. Importing this module takes seconds."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from pydantic_ai import messages as native
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from niceeval.llm.arguments import parse_arguments
from niceeval.llm.clients import open_client
from niceeval.llm.errors import ModelError
from niceeval.llm.failures import early_stop, failure_in, finish_reasons, was_cut
from niceeval.llm.http import TRAFFIC, Response, Traffic
from niceeval.llm.messages import Message, Receipt, Reply, Tool, ToolUse
from niceeval.llm.routes import Route
from niceeval.llm.usage import usage_from, usage_of
from niceeval.model import ModelUsage
from niceeval.model.text import repair, shorten

MAX_RAW = 100_000


@dataclass(frozen=True, slots=True)
class Request:
    """What a model is asked. With an `answer`, it must call that or one of the `tools`."""

    messages: Sequence[Message | Reply]
    tools: Sequence[Tool] = ()
    answer: Tool | None = None
    force: bool = True
    """Whether the server is told to make the model call a tool, which some servers refuse."""


class Connection:
    """A model's client. Making one loads its provider's library, so that is done on a thread."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.lost_temperature = False
        """Whether the library has left out the temperature, because the model takes none."""
        self._client = open_client(route)
        _ = self._client.native.profile

    async def send(self, request: Request, receipt: Receipt) -> Reply:
        """Sends one request, and adds what it used to `receipt`. Raises ModelError."""
        route, client = self.route, self._client
        parameters, settings = _parameters(request), cast(Any, client.settings)
        token = TRAFFIC.set(traffic := Traffic())
        try:
            async with asyncio.timeout(route.model.timeout):
                reply = await model_request(
                    client.native,
                    list(_messages(request.messages)),
                    model_settings=settings,
                    model_request_parameters=parameters,
                    instrument=False,
                )
        except (TimeoutError, asyncio.CancelledError) as stop:
            receipt.usage.append(ModelUsage(model=route.model.model, requests=1))  # It may have been billed.
            if isinstance(stop, asyncio.CancelledError):
                raise
            said = f"{route.subject} did not answer within {route.model.timeout:g} s."
            raise ModelError("timeout", said) from None
        except Exception as error:
            if not traffic.response:
                raise self._unanswered(error) from None
            self._account(traffic.response, None, receipt)
            raise self._unreadable(traffic.response, error) from None
        finally:
            TRAFFIC.reset(token)
        assert traffic.response
        self._account(traffic.response, reply, receipt)
        self.lost_temperature |= route.model.temperature is not None and b'"temperature":' not in traffic.sent
        self._check_whole(request, traffic.response, reply, receipt.usage[-1])

        text = self._safe("".join(part.content for part in reply.parts if isinstance(part, native.TextPart)))
        calls = [
            ToolUse(part.tool_call_id, part.tool_name, self._parsed(part.args))
            for part in reply.parts
            if isinstance(part, native.ToolCallPart)
        ]
        # Where a tool cannot be forced, the library holds the reply's text to the answer's schema instead.
        if (
            request.answer
            and not calls
            and client.native.prepare_request(settings, parameters)[1].output_object
        ):
            calls = [ToolUse("", request.answer.name, self._parsed(text))]
        return Reply(text, calls, [], reply)

    async def close(self) -> None:
        await self._client.close()

    def _account(self, response: Response, reply: native.ModelResponse | None, receipt: Receipt) -> None:
        """Records a response and its usage, and raises the error that it reports, if any."""
        route, name = self.route, self.route.model.model
        receipt.raw = shorten(self._safe(response.text), MAX_RAW)
        failure = failure_in(response, route)
        # The library's counts lack the cost and the cache's lifetime, so they serve only for other forms.
        readable = route.api == "chat" or (route.api in ("responses", "anthropic") and response.json)
        usage = usage_from(reply.usage, name) if reply and not readable else usage_of(response.json, name)
        if not failure or usage.total_tokens or usage.cost_usd:
            receipt.usage.append(usage)
        if failure:
            raise failure from None

    def _check_whole(
        self, request: Request, response: Response, reply: native.ModelResponse, usage: ModelUsage
    ) -> None:
        """Raises if the model refused, or if the reply or the prompt was cut."""
        subject = self.route.subject
        details = reply.provider_details or {}
        if reply.finish_reason == "content_filter" or details.get("refusal"):
            why = details.get("refusal") or details.get("block_reason") or details.get("finish_reason")
            raise ModelError(
                "refusal", f"{subject} refused to answer ({self._brief(why or 'no reason given')})."
            )
        reasons = [details.get("finish_reason"), reply.finish_reason, *finish_reasons(response.json)]
        if stop := early_stop([str(reason) for reason in reasons if reason], self.route):
            raise stop
        read = (usage.total_tokens or 0) - (usage.output_tokens or 0)
        prompt = "\n".join(message.text for message in request.messages)
        if was_cut(prompt, read):
            raise ModelError(
                "cut_prompt",
                f"{subject} truncated the prompt: it read {read:,} tokens of {len(prompt):,} characters. "
                "Give it a larger context window (for Ollama, OLLAMA_CONTEXT_LENGTH), or send it less.",
            )

    def _unanswered(self, error: BaseException) -> ModelError:
        """Names an error that came before any response."""
        chain = [error]
        while chain[-1].__cause__ and len(chain) < 10:
            chain.append(chain[-1].__cause__)
        families = {kind.__name__ for each in chain for kind in type(each).__mro__}
        said = self._brief(next((each for each in reversed(chain) if str(each)), type(error).__name__))
        # By name, since httpx, httpx2 and botocore each have their own, and not all are installed.
        if families & {"TransportError", "ConnectionError", "HTTPClientError"}:
            return ModelError("outage", f"{self.route.subject} cannot be reached: {said}.")
        cause = said if isinstance(error, UserError) else f"{type(error).__name__}: {self._brief(error)}"
        return ModelError("setup", f"{self.route.subject} cannot be sent this request: {cause}.")

    def _unreadable(self, response: Response, error: Exception) -> ModelError:
        """Names an error that the library raised for a response that reports none."""
        if type(error).__name__ == "ContentFilterError":
            return ModelError("refusal", f"{self.route.subject} refused to answer ({self._brief(error)}).")
        form = "a chat completion" if self.route.api == "chat" else "a model's reply"
        start = self._brief(response.text) or "nothing"
        return ModelError(
            "bad_reply",
            f"{self.route.subject} did not answer with {form}, but with: {start}. Check its base_url.",
        )

    def _parsed(self, arguments: object) -> Any:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        try:
            return parse_arguments(self.route.mask(text) or "{}")
        except ValueError:
            return None

    def _safe(self, text: str) -> str:
        return repair(self.route.mask(text))

    def _brief(self, what: object) -> str:
        return shorten(" ".join(self._safe(str(what)).split()), 200).rstrip(".")


def _parameters(request: Request) -> ModelRequestParameters:
    tools = [_definition(tool) for tool in request.tools]
    if (answer := request.answer) is None:
        return ModelRequestParameters(function_tools=tools)
    if not request.force:
        return ModelRequestParameters(function_tools=[*tools, _definition(answer)])
    return ModelRequestParameters(
        function_tools=tools,
        output_mode="auto",
        output_tools=[replace(_definition(answer), kind="output")],
        output_object=OutputObjectDefinition(answer.parameters, answer.name, answer.description),
        allow_text_output=False,
    )


def _definition(tool: Tool) -> ToolDefinition:
    return ToolDefinition(
        name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
    )


def _messages(messages: Sequence[Message | Reply]) -> Iterator[native.ModelMessage]:
    """The messages as the library has them. Those between two replies make one request."""
    parts: list[native.ModelRequestPart] = []
    for message in messages:
        if isinstance(message, Message) and message.role != "assistant":
            parts.append(_part(message))
            continue
        if parts:
            yield native.ModelRequest(parts)
            parts = []
        kept = message.native if isinstance(message, Reply) else None
        yield kept or native.ModelResponse([native.TextPart(repair(message.text))])
    if parts:
        yield native.ModelRequest(parts)


def _part(message: Message) -> native.ModelRequestPart:
    text = repair(message.text)
    if message.role == "system":
        return native.SystemPromptPart(text)
    if message.call:
        return native.ToolReturnPart(message.call.name, text, message.call.id)
    files = [native.BinaryContent(file.data, media_type=file.mime_type) for file in message.files]
    return native.UserPromptPart([text, *files] if files else text)

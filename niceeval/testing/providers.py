"""How real providers differ: their variables, their APIs, and the requests that they refuse.

The rules and messages come from the providers' client libraries and from public bug reports.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from niceeval.testing.conversation import Api, Conversation, ToolChoice
from niceeval.testing.wire.common import Failure, Json

Check = Callable[[Conversation, Json], Iterator[Failure]]

RETIRED_MODELS = re.compile(
    r"gpt-3\.5|gpt-4(-turbo|-0613|$)|gpt-4\.1-nano|gpt-5(-mini|-nano)?(-2025|$)|o[134](-|$)"
)
_REASONS_BY_DEFAULT = re.compile(r"gpt-(5\.6|6)")
_NEVER_FORCED = re.compile(r"claude-((sonnet|opus)-5-5|(fable|mythos)-5-[12])")
_NO_SAMPLING = re.compile(r"claude-((sonnet|opus|fable|mythos)-5|haiku-5-5|opus-4-[78])")
_FORCED = ("required", "named")
_OUT_OF_QUOTA = "You exceeded your current quota, please check your plan and billing details."


def _accept(conversation: Conversation, body: Json) -> Iterator[Failure]:
    yield from ()


def _openai(conversation: Conversation, body: Json) -> Iterator[Failure]:
    if RETIRED_MODELS.match(conversation.model):
        yield Failure(404, f"The model `{conversation.model}` has been deprecated.", "model_not_found")
    yield from _gpt(conversation, body)


def _gpt(conversation: Conversation, body: Json) -> Iterator[Failure]:
    model, chat = conversation.model, conversation.api == "chat"
    effort = body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort")
    reasons = effort != "none" if effort else bool(_REASONS_BY_DEFAULT.match(model))
    if reasons and chat and conversation.tools and re.match(r"gpt-(5\.[4-9]|6)", model):
        yield Failure(
            400,
            f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        )
    if reasons and body.get("temperature") not in (None, 1):
        yield Failure(400, "Unsupported parameter: 'temperature' is not supported with this model.")
    if chat and "max_tokens" in body and re.match(r"gpt-[56]", model):
        yield Failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")


def _claude(conversation: Conversation, body: Json) -> Iterator[Failure]:
    # Bedrock keeps the same settings one level down.
    settings = body | body.get("inferenceConfig", {}) | body.get("additionalModelRequestFields", {})
    forced = conversation.tool_choice in _FORCED
    if forced and _NEVER_FORCED.search(conversation.model):
        yield Failure(400, 'tool_choice: type "tool" and "any" are not supported for this model.')
    if forced and settings.get("thinking", {}).get("type") == "enabled":
        yield Failure(400, "Thinking may not be enabled when tool_choice forces tool use.")
    if settings.get("temperature") not in (None, 1) and _NO_SAMPLING.search(conversation.model):
        yield Failure(400, "`temperature` is deprecated for this model.")


def _gemini(conversation: Conversation, body: Json) -> Iterator[Failure]:
    for tool in body.get("tools") or ():
        for function in tool.get("functionDeclarations", ()):
            if "parameters" in function and not function["parameters"].get("properties"):
                yield Failure(400, "parameters.properties: should be non-empty for OBJECT type")


def _deepseek(conversation: Conversation, body: Json) -> Iterator[Failure]:
    off = (body.get("thinking") or {}).get("type") == "disabled" or body.get("reasoning_effort") == "none"
    thinks = not off and re.match(r"deepseek-(v4|flash|reasoner)", conversation.model)
    if thinks and conversation.tool_choice in _FORCED:
        yield Failure(400, "Thinking mode does not support this tool_choice")
    if conversation.api == "chat" and conversation.output_schema:
        yield Failure(400, "This response_format type is unavailable now")


def _moonshot(conversation: Conversation, body: Json) -> Iterator[Failure]:
    if conversation.tool_choice in _FORCED and (body.get("thinking") or {}).get("type") != "disabled":
        yield Failure(400, "This tool_choice is incompatible with thinking enabled.")


def _lm_studio(conversation: Conversation, body: Json) -> Iterator[Failure]:
    if conversation.tool_choice == "named":
        yield Failure(
            400, "Invalid tool_choice type: 'object'. Supported string values: none, auto, required"
        )


def _as_it_is(body: Json) -> Json:
    return body


def _deepseek_body(body: Json) -> Json:
    """Gives cache hits only under DeepSeek's own name for them."""
    if details := body.get("usage", {}).pop("prompt_tokens_details", None):
        usage, hits = body["usage"], details["cached_tokens"]
        usage |= {"prompt_cache_hit_tokens": hits, "prompt_cache_miss_tokens": usage["prompt_tokens"] - hits}
    return body


def _lm_studio_body(body: Json) -> Json:
    return {"error": body["error"]["message"]} if body.get("error") else body


def _openrouter_body(body: Json) -> Json:
    """Names the upstream provider, and bills as with one's own key: $1 for a million tokens, plus 5%."""
    if "choices" not in body:
        return body
    upstream = body["usage"]["total_tokens"] / 1e6
    bill = {"cost": upstream / 20, "is_byok": True, "cost_details": {"upstream_inference_cost": upstream}}
    choices = [choice | {"native_finish_reason": choice["finish_reason"]} for choice in body["choices"]]
    return body | {"provider": "Scripted", "choices": choices, "usage": body["usage"] | bill}


@dataclass(frozen=True)
class Provider:
    """The behaviour of one provider's server."""

    apis: tuple[Api, ...]
    env: Mapping[str, str]
    """Its usual variables, in which `{url}` and `{key}` stand for the server's."""
    refusals: Check = _accept
    quota: Failure = field(default=Failure(429, _OUT_OF_QUOTA, "insufficient_quota"))
    reshape: Callable[[Json], Json] = _as_it_is
    """Changes a body that is not streamed."""
    numeric_codes: bool = False
    """Whether an error's `code` repeats its status."""
    ignores: tuple[ToolChoice, ...] = ()
    """The tool choices that it accepts and does not enforce."""
    context: int | None = None
    """The most tokens of a prompt. Of a longer one it silently keeps only the end."""


_OPENAI_ENV = {"OPENAI_API_KEY": "{key}", "OPENAI_BASE_URL": "{url}/v1"}
_ANTHROPIC_ENV = {"ANTHROPIC_API_KEY": "{key}", "ANTHROPIC_BASE_URL": "{url}"}
_GOOGLE_ENV = {"GEMINI_API_KEY": "{key}", "GOOGLE_GEMINI_BASE_URL": "{url}"}

LENIENT = Provider(
    ("anthropic", "responses", "chat", "gemini", "bedrock"), _ANTHROPIC_ENV | _OPENAI_ENV | _GOOGLE_ENV
)
PROVIDERS = {
    "openai": Provider(("responses", "chat"), _OPENAI_ENV, _openai),
    "azure": Provider(
        ("responses", "chat"), {"AZURE_OPENAI_API_KEY": "{key}", "AZURE_OPENAI_ENDPOINT": "{url}"}, _gpt
    ),
    "anthropic": Provider(
        ("anthropic",),
        _ANTHROPIC_ENV,
        _claude,
        Failure(400, "Your credit balance is too low to access the Anthropic API."),
    ),
    "google": Provider(("gemini",), _GOOGLE_ENV, _gemini),
    "bedrock": Provider(
        ("bedrock",),
        {
            "AWS_ACCESS_KEY_ID": "{key}",
            "AWS_SECRET_ACCESS_KEY": "scripted-not-a-real-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "{url}",
            "AWS_EC2_METADATA_DISABLED": "true",
        },
        _claude,
        Failure(429, "Too many tokens per day, please wait before trying again."),
    ),
    "openrouter": Provider(
        ("chat",),
        {"OPENROUTER_API_KEY": "{key}", "OPENROUTER_BASE_URL": "{url}/api/v1"},
        quota=Failure(402, "Insufficient credits."),
        reshape=_openrouter_body,
        numeric_codes=True,
    ),
    "ollama": Provider(("chat",), {"OLLAMA_BASE_URL": "{url}/v1"}, context=4096),
    "deepseek": Provider(
        ("chat", "responses"),
        {"DEEPSEEK_API_KEY": "{key}", "DEEPSEEK_BASE_URL": "{url}"},
        _deepseek,
        Failure(402, "Insufficient Balance"),
        _deepseek_body,
    ),
    "moonshot": Provider(
        ("chat",),
        _OPENAI_ENV,
        _moonshot,
        Failure(
            429, "Your account is suspended due to insufficient balance.", "exceeded_current_quota_error"
        ),
    ),
    "lmstudio": Provider(("chat", "responses"), _OPENAI_ENV, _lm_studio, reshape=_lm_studio_body),
    "llama.cpp": Provider(("chat", "responses"), _OPENAI_ENV, numeric_codes=True, ignores=("named",)),
}


def provider_named(name: str | None) -> Provider:
    """The provider of this name, or for None one that refuses nothing. Raises ValueError if unknown."""
    if name is not None and name not in PROVIDERS:
        raise ValueError(f"there is no provider {name!r}. There are: {', '.join(PROVIDERS)}.")
    return LENIENT if name is None else PROVIDERS[name]

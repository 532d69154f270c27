"""Maps native spans onto OpenTelemetry's GenAI conventions. It only ever adds attributes."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal

from niceeval.model import Span, SpanRule

OPERATION = "gen_ai.operation.name"

_KINDS: dict[str, Literal["model", "tool", "agent", "turn"]] = {
    "chat": "model",
    "text_completion": "model",
    "generate_content": "model",
    "embeddings": "model",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "create_agent": "agent",
    "invoke_workflow": "agent",
    "turn": "turn",
}

# The attribute by which a dialect says what a span is, and the operation for each of its values.
_DIALECTS = {
    "openinference.span.kind": {
        "llm": "chat",
        "embedding": "embeddings",
        "tool": "execute_tool",
        "agent": "invoke_agent",
    },
    # OpenLLMetry
    "llm.request.type": {"chat": "chat", "completion": "text_completion", "embedding": "embeddings"},
    "traceloop.span.kind": {"tool": "execute_tool", "agent": "invoke_agent", "workflow": "invoke_workflow"},
    # The AI SDK
    "ai.operationId": {
        "ai.generatetext": "invoke_agent",
        "ai.streamtext": "invoke_agent",
        "ai.generatetext.dogenerate": "chat",
        "ai.streamtext.dostream": "chat",
        "ai.generateobject.dogenerate": "chat",
        "ai.streamobject.dostream": "chat",
        "ai.embed.doembed": "embeddings",
        "ai.embedmany.doembed": "embeddings",
        "ai.toolcall": "execute_tool",
    },
}

# For each kind of span, where the dialects keep each canonical attribute.
_SOURCES: dict[str, dict[str, tuple[str, ...]]] = {
    "model": {
        "gen_ai.request.model": ("llm.model_name", "embedding.model_name", "ai.model.id"),
        "gen_ai.provider.name": ("gen_ai.system", "llm.provider", "llm.system", "ai.model.provider"),
        "gen_ai.usage.input_tokens": (
            "gen_ai.usage.prompt_tokens",
            "llm.token_count.prompt",
            "ai.usage.inputTokens",
            "ai.usage.promptTokens",
        ),
        "gen_ai.usage.output_tokens": (
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
            "ai.usage.outputTokens",
            "ai.usage.completionTokens",
        ),
    },
    "tool": {
        "gen_ai.tool.name": ("tool.name", "traceloop.entity.name", "ai.toolCall.name"),
        "gen_ai.tool.call.id": ("tool.id", "tool_call.id", "ai.toolCall.id"),
    },
    "agent": {"gen_ai.agent.name": ("agent.name", "traceloop.entity.name")},
}


def apply_conventions(span: Span, rules: Sequence[SpanRule]) -> None:
    """Sets the span's kind and canonical attributes, by the adapter's first rule that fits, then by ours."""
    attributes = span.attributes
    rule = next((rule for rule in rules if _fits(rule, span)), None)
    for canonical, native in rule.copy_attributes.items() if rule else ():
        _copy(attributes, canonical, (native,))
    operation = (rule and rule.operation) or _operation(attributes)
    if not operation:
        return
    if attributes.setdefault(OPERATION, operation) != operation:
        attributes |= {OPERATION: operation, "niceeval.native_operation": attributes[OPERATION]}
    span.kind = _KINDS.get(operation, "other")
    for canonical, natives in _SOURCES.get(span.kind, {}).items():
        _copy(attributes, canonical, natives)


def _fits(rule: SpanRule, span: Span) -> bool:
    named = fnmatchcase(span.name, rule.name or "*")
    return named and all(name in span.attributes for name in rule.has_attributes)


def _operation(attributes: dict[str, Any]) -> str | None:
    stated = attributes.get(OPERATION)
    if isinstance(stated, str) and stated in _KINDS:
        return stated
    for name, operations in _DIALECTS.items():
        if name in attributes and (operation := operations.get(str(attributes[name]).lower())):
            return operation
    if stated is not None:
        return None
    if "gen_ai.tool.name" in attributes:
        return "execute_tool"
    return "chat" if "gen_ai.request.model" in attributes else None


def _copy(attributes: dict[str, Any], canonical: str, natives: Sequence[str]) -> None:
    for native in natives:
        if native in attributes:
            attributes.setdefault(canonical, attributes[native])

"""Records a two-turn conversation as OTLP JSON, through a real instrumentation library.

Run it beside the scripted model, in an environment that has the library, `openai`, `opentelemetry-sdk` and
`opentelemetry-exporter-otlp-proto-common`:

    python -m niceeval.testing model.yaml -- PYTHON record.py NAME
"""

import base64
import json
import os
import re
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

NAME = sys.argv[1]
PROMPTS = ("Where is order 7?", "Refund it")
os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
if NAME != "no-content":
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
exporter, provider = InMemorySpanExporter(), TracerProvider(resource=Resource({}))
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)


def find_order(order: int) -> dict:
    return {"status": "shipped"}


def refund(order: int) -> dict:
    from pydantic_ai import ModelRetry

    raise ModelRetry("too late")


def with_pydantic_ai():
    from pydantic_ai import Agent

    Agent.instrument_all()
    agent, history = Agent("openai-chat:gpt-5.5", instructions="Be brief.", tools=[find_order, refund]), None
    for prompt in PROMPTS:
        history = agent.run_sync(prompt, message_history=history).all_messages()


def with_openai():
    from openai import OpenAI

    if NAME == "openinference":
        from openinference.instrumentation.openai import OpenAIInstrumentor
    elif NAME == "openllmetry":
        from opentelemetry.instrumentation.openai import OpenAIInstrumentor
    else:
        from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
    OpenAIInstrumentor().instrument()
    tools = [{"type": "function", "function": {"name": name}} for name in ("find_order", "refund")]
    client, messages = OpenAI(), [{"role": "system", "content": "Be brief."}]
    for prompt in PROMPTS:
        messages.append({"role": "user", "content": prompt})
        with trace.get_tracer("app").start_as_current_span("request", attributes={"session.id": "chat-1"}):
            while messages[-1]["role"] != "assistant":
                answer = client.chat.completions.create(model="gpt-5.5", messages=messages, tools=tools)
                messages.append(answer.choices[0].message.model_dump(exclude_none=True))
                for call in answer.choices[0].message.tool_calls or ():
                    messages.append(
                        {"role": "tool", "tool_call_id": call.id, "content": '{"status": "shipped"}'}
                    )


def as_line(span):
    """One export for each span, with ids in hex, as a collector's file exporter writes them."""
    text = json.dumps(MessageToDict(encode_spans([span]), use_integers_for_enums=True))
    text = re.sub(r'(?<=Id": ")[^"]+', lambda found: base64.b64decode(found[0]).hex(), text)
    # A stack trace names this machine's paths.
    return re.sub(r'"Traceback(\\.|[^"])*"', '""', text) + "\n"


with_pydantic_ai() if NAME == "pydantic-ai" else with_openai()
Path(f"{NAME}.jsonl").write_text("".join(map(as_line, exporter.get_finished_spans())))

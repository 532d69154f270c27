"""The second depth: OpenInference's spans of the graph go to the run, each under its turn's trace."""

import asyncio
import functools

from app import graph
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import context, propagate
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from niceeval_sdk import AgentContext, Tracing, Turn, TurnInput, define_agent, serve
from niceeval_sdk.converters import LangGraph

provider = TracerProvider()
LangChainInstrumentor().instrument(tracer_provider=provider)


@functools.cache
def export_to(endpoint: str) -> None:
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))


async def send(input: TurnInput, ctx: AgentContext) -> Turn:
    if ctx.telemetry:
        export_to(ctx.telemetry.endpoint)
        context.attach(propagate.extract(ctx.telemetry.headers))  # It ends with this turn's task.
    try:
        return await LangGraph(ctx).run(graph, input)
    finally:
        await asyncio.to_thread(provider.force_flush)


tracing = Tracing(shared_receiver=True)  # A process has one exporter, so all attempts need one endpoint.
serve(define_agent(name="langgraph", send=send, accepts_history=True, tracing=tracing))

/** The second depth: the AI SDK's own spans go to the run, each under its turn's trace. */
import { OpenTelemetry } from "@ai-sdk/otel";
import { AiSdk, defineAgent, serve } from "@niceeval/sdk";
import { context, defaultTextMapGetter, ROOT_CONTEXT } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { BatchSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { registerTelemetry } from "ai";
import { supportAgent } from "./app.ts";

const agent = supportAgent();
const w3c = new W3CTraceContextPropagator();
let provider: TracerProvider | undefined;

function exportTo(url?: string) {
  const exporter = new OTLPTraceExporter({ url });
  provider = new TracerProvider({ spanProcessors: [new BatchSpanProcessor({ exporter })] });
  context.setGlobalContextManager(new AsyncLocalStorageContextManager());
  registerTelemetry(new OpenTelemetry({ tracer: provider.getTracer("ai") }));
}

await serve(
  defineAgent({
    name: "ai-sdk",
    acceptsHistory: true,
    // A process has one exporter, so all attempts need one endpoint.
    tracing: {
      sharedReceiver: true,
      configure: (_, ctx) => void (provider ?? exportTo(ctx.telemetry?.endpoint)),
    },
    async send(input, ctx) {
      const turn = w3c.extract(ROOT_CONTEXT, ctx.telemetry?.headers ?? {}, defaultTextMapGetter);
      const run = () => AiSdk.run(input, ctx, (call) => agent.stream(call));
      return context.with(turn, run).finally(() => provider?.forceFlush().catch(console.error));
    },
  }),
);

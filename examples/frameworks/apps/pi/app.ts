import { Agent, type AgentToolCall } from "@earendil-works/pi-agent-core";
import { createModels } from "@earendil-works/pi-ai";
import { openaiProvider } from "@earendil-works/pi-ai/providers/openai";
import { asText, INSTRUCTIONS, tools } from "../shop.ts";

const models = createModels();
models.setProvider(openaiProvider());
const listed = models.getModel("openai", "gpt-5.5")!;
const model = { ...listed, baseUrl: process.env.OPENAI_BASE_URL ?? listed.baseUrl };

type Confirm = (call: AgentToolCall) => Promise<{ approved: boolean; reason?: string }>;

/** One conversation's agent. `confirm` asks a person about a refund. */
export function supportAgent(confirm: Confirm) {
  return new Agent({
    streamFn: models.streamSimple.bind(models),
    initialState: {
      model,
      systemPrompt: INSTRUCTIONS,
      tools: Object.entries(tools).map(([name, { description, schema, run }]) => ({
        name,
        label: name,
        description,
        parameters: schema.toJSONSchema(),
        execute: (_id, input) => Promise.resolve({ ...asText(run(input as never)), details: undefined }),
      })),
    },
    async beforeToolCall({ toolCall }) {
      if (toolCall.name !== "refund") return undefined;
      const { approved, reason } = await confirm(toolCall);
      return { block: !approved, reason };
    },
  });
}

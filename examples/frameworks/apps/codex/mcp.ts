/** The shop as an MCP server, which is how Codex takes tools. It has no refunds: nobody could approve them. */
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { asText, tools } from "../shop.ts";

const server = new McpServer({ name: "shop", version: "1" });
for (const name of ["find_order", "track_parcel"] as const) {
  const { description, schema, run } = tools[name];
  const about = { description, inputSchema: schema.shape, annotations: { readOnlyHint: true } };
  server.registerTool(name, about, (input: unknown) => asText(run(input as never)));
}
await server.connect(new StdioServerTransport());

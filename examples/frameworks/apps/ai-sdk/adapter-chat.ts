/** Talks to the application over HTTP, as its page does. */
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { serve, uiMessageStreamAgent } from "@niceeval/sdk";
import { server } from "./server.ts";

// For an application that already runs, its URL is all that you need.
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = server.address() as AddressInfo;
const url = `http://127.0.0.1:${port}/api/chat`;

await serve(uiMessageStreamAgent({ name: "use-chat", url, acceptsHistory: true }));

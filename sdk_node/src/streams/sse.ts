import { createParser } from "eventsource-parser";

const MAX_FRAME_CHARS = 64 * 2 ** 20;

/** A server-sent event. */
export interface Frame {
  data: string;
  /** By default `message`. */
  event: string;
  /** The last id that a frame has had, this one included. */
  id: string;
}

type Chunks = AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;

/** The frames in a `text/event-stream` body, split anywhere. A frame that is left unfinished is dropped. */
export async function* sse(body: Chunks): AsyncGenerator<Frame, void> {
  const frames: Frame[] = [];
  let lastId = "";
  const parser = createParser({
    maxBufferSize: MAX_FRAME_CHARS,
    onEvent: ({ data, event, id }) =>
      frames.push({ data, event: event ?? "message", id: (lastId = id ?? lastId) }),
    onError(error) {
      if (error.type !== "max-buffer-size-exceeded") return;
      throw new RangeError("An SSE frame is over the limit of 64 MiB. Is this really an event stream?");
    },
  });
  const decoder = new TextDecoder();
  let afterCr = false;
  for await (const chunk of body) {
    const text = decoder.decode(typeof chunk === "string" ? Buffer.from(chunk) : chunk, { stream: true });
    if (!text) continue;
    parser.feed(afterCr && text.startsWith("\n") ? text.slice(1) : text);
    // The parser would hold a last CR back, and with it a frame that the server waits to have answered.
    afterCr = text.endsWith("\r");
    if (afterCr) parser.feed("\n");
    yield* frames.splice(0);
  }
}

/** Why a request to a model failed or its reply stopped, and whether waiting helps. */
import { messageOf } from "./values.js";

export const REFUSED = "the model refused to answer";

const CUT_SHORT = new Map([
  ...["length", "max_tokens", "model_context_window_exceeded"].map(
    (reason) => [reason, "it reached the token limit"] as const,
  ),
  ["content-filter", "a content filter stopped it"],
  ["refusal", REFUSED],
]);
const STATUS = /(?:^|(?:status|code|error)\W{0,4})([45]\d\d)\b/i;
// Gemini says "exceeded your current quota" of a minute's limit too, so those words alone do not decide.
const SPENT =
  /insufficient_quota|exceeded your current quota.{0,200}openai\.com|Quota exceeded\. Check your plan|billing_hard_limit|billing_error|budget_exceeded|reached your specified API usage limits|credit balance is too low|hit your usage limit|quotaId\W+\w*PerDay|exhausted your daily quota/;
const DELAY = /(?:retryDelay\W+|(?:retry|try again) in )(?:(\d+)m(?=\d))?(\d+(?:\.\d+)?) ?(ms|s)/i;

/** The fields of OpenAI's and Anthropic's errors, and of the AI SDK's. */
interface ApiError {
  status?: unknown;
  statusCode?: unknown;
  code?: unknown;
  headers?: unknown;
  responseHeaders?: unknown;
  responseBody?: unknown;
  lastError?: ApiError;
}

/** The message for a reply that stopped for a provider's `reason`, or nothing if the reply is whole. */
export function cutShort(reason = ""): string | undefined {
  return CUT_SHORT.has(reason) ? `the model's reply is incomplete: ${CUT_SHORT.get(reason)}` : undefined;
}

/** After a rate limit or an outage, the milliseconds that the provider asked to wait, or 0. Otherwise nothing. */
export function retryDelay(error: unknown, known: ApiError = {}): number | undefined {
  const last: ApiError = (error as ApiError | undefined)?.lastError ?? error ?? {};
  const said = [error, last.code, last.responseBody].map(messageOf).join(" ");
  const status = Number(known.status ?? last.status ?? last.statusCode ?? STATUS.exec(said)?.[1]);
  if (SPENT.test(said) || !(status === 408 || status === 429 || status >= 500)) return undefined;
  const given = known.headers ?? last.responseHeaders ?? last.headers ?? {};
  const headers = (given instanceof Headers ? Object.fromEntries(given) : given) as Record<string, string>;
  const [, minutes = 0, amount, unit] = DELAY.exec(said) ?? [];
  const delays = [
    Number(headers["retry-after-ms"]),
    Number(headers["retry-after"]) * 1000,
    Date.parse(headers["retry-after"] ?? "") - Date.now(),
    Number(minutes) * 60_000 + Number(amount) * (unit === "ms" ? 1 : 1000),
  ];
  return Math.ceil(delays.find((delay) => Number.isFinite(delay) && delay >= 0) ?? 0);
}

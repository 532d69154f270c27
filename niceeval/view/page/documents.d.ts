// The documents that site.py makes. Stored records keep the field names that they have on disk.

interface Documents {
  index: Index;
  history: { runs: RunHead[] };
  catalogue: { evals: CatalogueEntry[] };
  run: RunContent;
  sources: Sources;
  adapters: { logs: [name: string, text: string][] };
  attempt: Attempt;
  artifact: { base64: string };
  compare: Comparison;
}

type SideName = [run: string, placeInPlan: number];
type Cell = [id: string, outcomes: string, passed: number, counted: number, why: string];

interface Index {
  suite: string;
  runs: { id: string; startedAt: string; experiments: string[] }[];
  latest: SideName[];
  unreadable: { id: string; reason: string }[];
  /** Only in an export. */
  comparable?: SideName[];
}

type Usage = Record<`${"input" | "output" | "cacheRead" | "cacheWrite"}Tokens` | "requests", number | null>;
type Interval = { low: number; high: number };
type Mean = { value: number | null; covers: number; of: number };

interface Totals extends Record<"passed" | "failed" | "errored" | "skipped" | "unstarted", number> {
  estimatedCostUSD: number | null;
  costCovers: number;
  judgeUsage: Usage | null;
  judgeCostUSD: number | null;
  judgeCostComplete: boolean;
}

interface Statistics extends Record<"passesPerDollar" | "tokens" | "costUSD" | "score", Mean> {
  passRate: number | null;
  interval: Interval | null;
  evals: number;
  passK: { k: number; passAtK: number; passHatK: number }[];
  medianDurationMs: number | null;
  p95DurationMs: number | null;
  metrics: Record<string, Mean>;
  metricUnits: Record<string, string>;
  softScores: Record<string, Mean>;
  reused: number;
}

interface Experiment extends Totals {
  id: string;
  description: string;
  agent: string | null;
  model: string | null;
  runs: number;
  earlyExit: boolean;
  finished: number;
  totalTokens: number | null;
  usageCovers: number;
  statistics: Statistics;
  requiredPassRate: number;
  shortfalls: string[];
  gaps: string[];
}

interface RunHead extends Totals {
  id: string;
  startedAt: string;
  durationMs: number | null;
  exitCode: number;
  strict: boolean;
  notices: string[];
  warnings: string[];
  git: { commit: string; dirty: boolean } | null;
  rescoredFrom: string | null;
  narrowedTo: string;
  experiments: Experiment[];
}

interface RunContent extends RunHead {
  cells: Cell[][];
  tags: Record<string, string[]>;
}

interface EvalInfo {
  id: string;
  description: string;
  tags: string[];
  file: string;
  line: number;
  passRate?: number;
}

interface CatalogueEntry extends EvalInfo {
  metadata: string | null;
  run: string;
  removed: boolean;
  last: (Side & { cell: Cell })[];
}

type Source = { text: string; blocks: [from: number, to: number][] };
type Sources = { files: Record<string, Source>; notice: string | null };

type Change = { a: number; b: number; difference: number; interval: Interval | null; evals: number };

interface Comparison extends Record<
  "passRate" | "durationMs" | "tokens" | "costUSD" | "score",
  Change | null
> {
  verdict: string;
  conclusion: string;
  pairs: number;
  regressed: { id: string }[];
  improved: { id: string }[];
  metrics: Record<string, Change>;
  metricUnits: Record<string, string>;
  softScores: Record<string, Change>;
  onlyA: string[];
  onlyB: string[];
  unpaired: string[];
  notes: string[];
}

interface Attempt extends Evidence {
  result: AttemptResult;
  eval: EvalInfo | null;
  plan: { adapter: string; reasoningEffort: string | null; flags: string | null };
  siblings: [attempt: number, outcome: string][];
  /** The run's other experiments that tried this eval, those with a pass first. */
  rivals: string[];
  previousMiss: string | null;
  nextMiss: string | null;
  tokens: number | null;
  /** Indices of the assertions that fail the attempt. */
  decisive: number[];
  classification: Classification | null;
  artifacts: { name: string; bytes: number }[];
  tries: (Evidence & { reason: string })[];
}

interface AttemptResult {
  id: string;
  experiment: string;
  agent: string | null;
  agentVersion?: string;
  model: string | null;
  attempt: number;
  outcome: string;
  error: string | null;
  errorKind?: string;
  stack?: string;
  skipReason?: string;
  startedAt: string | null;
  durationMs: number;
  usage: Usage | null;
  usageComplete?: boolean;
  estimatedCostUSD: number | null;
  costComplete?: boolean;
  judgeUsage?: Usage;
  judgeCostUSD?: number;
  judgeCostComplete?: boolean;
  score: number | null;
  maxScore: number | null;
  metrics: Record<string, number | null>;
  metricUnits?: Record<string, string>;
  artifactsDir: string;
  assertions: Assertion[];
  warnings?: string[];
  altered?: boolean;
  reusedFrom?: string;
}

interface Assertion extends Partial<
  Record<"location" | "call" | "label" | "group" | "detail" | "expected" | "actual", string>
> {
  name: string;
  severity: string;
  outcome: string;
  score: number | null;
  threshold?: number;
  points?: number;
  optional?: boolean;
  unverified?: boolean;
  judgeCall?: number;
}

type Classification = { category: string; by: string; model: string | null; reason: string };

interface Evidence {
  notices: string[];
  conversation: (Turn | Command)[];
  judges: JudgeCall[];
  diff: FileChange[];
  trace: Span[];
  logs: LogLine[];
  behaviour: string | null;
  manifest: string | null;
}

type FileChange = { path: string; change: string; patch: string };
type LogLine = { source: string; text: string; time: string };
type Answer = { optionId: string | null; text: string | null };

interface JudgeCall {
  question: Record<"kind" | "criterion" | "prompt" | "material", string>;
  model: string | null;
  reasoning: string;
  raw: string;
  error: string | null;
  reused: boolean;
}

interface Span extends Record<"traceId" | "spanId" | "name" | "kind", string> {
  parentSpanId: string | null;
  startMs: number;
  endMs: number;
  turn: number | null;
  attributes: [name: string, value: string | null][];
}

interface Turn {
  type: "turn";
  turn: number;
  session: string;
  status: string | null;
  coverage: string;
  coverageNote: string;
  durationMs: number | null;
  files: string[];
  answers: (Answer & { about: string })[];
  data: string | null;
  items: Item[];
}

interface Command extends Record<"command" | "stdout" | "stderr", string> {
  type: "command";
  exitCode: number | null;
  cut?: boolean;
}

type Item =
  | { type: "message"; role: string; text: string; parentCallId?: string; cut?: boolean }
  | { type: "thinking"; text: string; cut?: boolean }
  | { type: "compaction"; reason: string }
  | { type: "error"; message: string }
  | Requested
  | Call;

interface Requested {
  type: "input.requested";
  request: Record<"prompt" | "display" | "action", string> & {
    input: string | null;
    options: { id: string; label: string }[];
  };
  answer?: Answer;
}

interface Call {
  type: "tool" | "subagent";
  name: string;
  status: string;
  output: string | null;
  beganIn: number | null;
  endedIn: number | null;
  cut: boolean;
  items: Item[];
  tool?: string;
  gist?: string;
  input?: string | null;
  code?: number | null;
  remoteUrl?: string | null;
}

// Generated from niceeval/view/documents.py by `make -C viewer_tools generate`. Do not edit.

/**
 * @minItems 5
 * @maxItems 5
 */
type Cell = [string, string, number, number, string];
/**
 * @minItems 4
 * @maxItems 4
 */
type Queued = [string, number | null, string, boolean | null];

interface Documents {
  index: Index;
  history: RunHistory;
  catalogue: Catalogue;
  run: RunContent;
  cases: Cases;
  fields: SliceFields;
  slices: Slices;
  sources: Sources;
  adapters: AdapterLogs;
  attempt: Attempt;
  artifact: Artifact;
  queue: Queue;
  pulse: Pulse;
  flight: Flight;
  compare: Comparison;
  compareSlices: SliceChanges;
}
interface Index {
  suite: string;
  runs: ListedRun[];
  latest: [string, number][];
  unreadable: UnreadableRun[];
  selection: boolean;
  comparable?: [string, number][];
}
interface ListedRun {
  id: string;
  startedAt: string;
  experiments: string[];
  marks: (string | null)[];
}
interface UnreadableRun {
  id: string;
  reason: string;
}
interface RunHistory {
  runs: RunHead[];
}
interface RunHead {
  passed: number;
  failed: number;
  errored: number;
  skipped: number;
  unstarted: number;
  lost: number;
  cutOff?: number;
  usage: Usage | null;
  estimatedCostUSD: number | null;
  usageCovers: number;
  costCovers: number;
  judgeUsage: Usage | null;
  judgeCostUSD: number | null;
  judgeCostComplete: boolean;
  userUsage: Usage | null;
  userCostUSD: number | null;
  userCostComplete: boolean;
  format: string;
  formatVersion: number;
  runId: string;
  suite: string;
  startedAt: string;
  completedAt: string | null;
  durationMs: number | null;
  exitCode: number;
  strict: boolean;
  shard?: string;
  selection?: string[];
  overrides?: string[];
  sampling?: Sampling;
  decision?: Decision;
  problems: string[];
  warnings: string[];
  experiments: Experiment[];
  id: string;
  notices: string[];
  git: GitState | null;
  rescoredFrom: string | null;
}
interface Usage {
  inputTokens: number | null;
  outputTokens: number | null;
  cacheReadTokens: number | null;
  cacheWriteTokens: number | null;
  requests: number | null;
}
interface Sampling {
  seed: number;
  margin: number;
}
interface Decision {
  baseline: string;
  candidate: string;
  verdict: string;
  conclusion: string;
  exitCode: number;
  pairs: number;
  failing: string[];
  savedAttempts: number;
  savedUSD: number | null;
}
interface Experiment {
  passed: number;
  failed: number;
  errored: number;
  skipped: number;
  unstarted: number;
  lost: number;
  cutOff?: number;
  usage: Usage | null;
  estimatedCostUSD: number | null;
  usageCovers: number;
  costCovers: number;
  judgeUsage: Usage | null;
  judgeCostUSD: number | null;
  judgeCostComplete: boolean;
  userUsage: Usage | null;
  userCostUSD: number | null;
  userCostComplete: boolean;
  id: string;
  agent: string | null;
  model: string | null;
  runs: number;
  earlyExit: boolean;
  statistics: BriefStatistics;
  requiredPassRate: number;
  shortfalls: string[];
  gaps: string[];
  description: string;
  totalTokens: number | null;
  mark: string | null;
  finished: number;
}
interface BriefStatistics {
  passRate: number | null;
  interval: Interval | null;
  evals: number;
  attempts: number;
  passK: PassK[];
  passKWithheld: string | null;
  passesPerDollar: Mean;
  durationMs: Mean;
  medianDurationMs: number | null;
  p95DurationMs: number | null;
  tokens: Mean;
  costUSD: Mean;
  score: Mean;
  maxScore: Mean;
  metrics: {
    [k: string]: Mean;
  };
  metricUnits: {
    [k: string]: string;
  };
  softScores: {
    [k: string]: Mean;
  };
  reused: number;
}
interface Interval {
  low: number;
  high: number;
}
interface PassK {
  k: number;
  passAtK: number;
  passHatK: number;
}
interface Mean {
  value: number | null;
  covers: number;
  of: number;
}
interface GitState {
  commit: string;
  dirty: boolean;
}
interface Catalogue {
  evals: CatalogueEntry[];
}
interface CatalogueEntry {
  id: string;
  description: string;
  tags: string[];
  file: string;
  line: number;
  passRate?: number;
  metadata: string | null;
  run: string;
  caseRun: string | null;
  removed: boolean;
  last: LastResult[];
}
interface LastResult {
  run: string;
  experiment: string;
  cell: Cell;
  edited: boolean;
}
interface RunContent {
  passed: number;
  failed: number;
  errored: number;
  skipped: number;
  unstarted: number;
  lost: number;
  cutOff?: number;
  usage: Usage | null;
  estimatedCostUSD: number | null;
  usageCovers: number;
  costCovers: number;
  judgeUsage: Usage | null;
  judgeCostUSD: number | null;
  judgeCostComplete: boolean;
  userUsage: Usage | null;
  userCostUSD: number | null;
  userCostComplete: boolean;
  format: string;
  formatVersion: number;
  runId: string;
  suite: string;
  startedAt: string;
  completedAt: string | null;
  durationMs: number | null;
  exitCode: number;
  strict: boolean;
  shard?: string;
  selection?: string[];
  overrides?: string[];
  sampling?: Sampling;
  decision?: Decision;
  problems: string[];
  warnings: string[];
  experiments: Experiment[];
  id: string;
  notices: string[];
  git: GitState | null;
  rescoredFrom: string | null;
  cells: Cell[][];
  tags: {
    [k: string]: string[];
  };
  hasCases: boolean;
  version: string | null;
  onlyChanges: boolean;
}
interface Cases {
  cases: {
    [k: string]: string;
  };
}
interface SliceFields {
  fields: string[];
}
interface Slices {
  slices: Slice[];
}
interface Slice {
  experiment: string;
  value: string;
  evals: number;
  errored: number;
  passRate: number;
  interval: Interval;
  standsOut: ("lower" | "higher") | null;
}
interface Sources {
  files: {
    [k: string]: Source;
  };
  notice: string | null;
}
interface Source {
  text: string;
  blocks: [number, number][];
}
interface AdapterLogs {
  logs: [string, string][];
}
interface Attempt {
  result: AttemptResult;
  timed: boolean;
  tokens: number | null;
  decisive: number[];
  notices: string[];
  conversation: (Turn | Command | History | SimulatedUser | SimulationEnd)[];
  judges: JudgeCall[];
  diff: FileChange[];
  trace: Span[];
  logs: LogLine[];
  artifacts: ListedArtifact[];
  behaviour: string | null;
  manifest: string | null;
  case: string | null;
  eval: EvalInfo | null;
  plan: Plan;
  siblings: [number, string][];
  rivals: string[];
  previousMiss: string | null;
  nextMiss: string | null;
  classification: Classification | null;
  reviews: Review[];
  tries: Try[];
  settled: boolean;
}
interface AttemptResult {
  id: string;
  experiment: string;
  agent: string | null;
  model: string | null;
  attempt: number;
  outcome: "passed" | "failed" | "errored" | "skipped";
  error: string | null;
  durationMs: number;
  usage: Usage | null;
  estimatedCostUSD: number | null;
  score: number | null;
  maxScore: number | null;
  metrics: {
    [k: string]: number;
  };
  artifactsDir: string;
  assertions: Assertion[];
  startedAt: string | null;
  agentVersion?: string;
  usageComplete?: boolean;
  costComplete?: boolean;
  costCeilingUSD?: number;
  errorKind?: "adapter" | "sandbox" | "timeout" | "interrupted" | "eval" | "evidence" | "replay" | "user";
  errorLocations?: string[];
  stack?: string;
  skipReason?: string;
  metricUnits?: {
    [k: string]: string;
  };
  warnings?: string[];
  refusedConnections?: RefusedConnection[];
  retried?: string[];
  retryDue?: boolean;
  judgeUsage?: Usage;
  judgeCostUSD?: number;
  judgeCostComplete?: boolean;
  userModel?: string;
  userUsage?: Usage;
  userCostUSD?: number;
  userCostComplete?: boolean;
  altered?: boolean;
  evidenceCounts?: {
    [k: string]: number;
  };
  evalDigest?: string;
  fingerprint?: string;
  inputs?: {
    [k: string]: string;
  };
  reusedFrom?: string;
}
interface Assertion {
  name: string;
  severity: "gate" | "soft";
  outcome: "passed" | "failed" | "unavailable";
  score: number | null;
  location?: string;
  calledFrom?: string;
  call?: string;
  label?: string;
  group?: string;
  detail?: string;
  expected?: string;
  actual?: string;
  threshold?: number;
  defaultThreshold?: number;
  points?: number;
  optional?: boolean;
  unverified?: boolean;
  judgeCall?: number;
}
interface RefusedConnection {
  host: string;
  port: number;
  count: number;
  by: "agent" | "eval";
  reason: string;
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
  answers: Answer[];
  data: string | null;
  items: (Message | Thinking | Compaction | AgentError | Requested | Call)[];
  simulated?: boolean;
}
interface Answer {
  requestId: string;
  optionId: string | null;
  text: string | null;
  about: string;
  label: string | null;
}
interface Message {
  session: string | null;
  turn: number;
  time: string;
  parentCallId?: string;
  cut?: boolean;
  type: "message";
  role: "assistant" | "user";
  text: string;
}
interface Thinking {
  session: string | null;
  turn: number;
  time: string;
  parentCallId?: string;
  cut?: boolean;
  type: "thinking";
  text: string;
}
interface Compaction {
  session: string | null;
  turn: number;
  time: string;
  parentCallId?: string;
  cut?: boolean;
  type: "compaction";
  reason: string;
}
interface AgentError {
  session: string | null;
  turn: number;
  time: string;
  parentCallId?: string;
  cut?: boolean;
  type: "error";
  message: string;
}
interface Requested {
  session: string | null;
  turn: number;
  time: string;
  parentCallId?: string;
  cut?: boolean;
  type: "input.requested";
  request: RequestAsText;
  answer?: Answer;
}
interface RequestAsText {
  id: string;
  prompt: string;
  display: string;
  action: string;
  input: string | null;
  options: InputOption[];
}
interface InputOption {
  id: string;
  label: string;
}
interface Call {
  type: "tool" | "subagent";
  name: string;
  status: string;
  depth: number;
  items: (Message | Thinking | Compaction | AgentError | Requested | Call)[];
  output: string | null;
  beganIn: number | null;
  endedIn: number | null;
  cut: boolean;
  tool?: string;
  gist?: string;
  input?: string | null;
  code?: number | null;
  remoteUrl?: string | null;
}
interface Command {
  session: string | null;
  turn: number;
  time: string;
  parentCallId?: string;
  cut?: boolean;
  type: "command";
  command: string;
  exitCode: number | null;
  stdout: string;
  stderr: string;
}
interface History {
  type: "history";
  session: string;
  items: (SeededMessage | Call)[];
}
interface SeededMessage {
  type: "seeded";
  role: string;
  text: string;
}
interface SimulatedUser {
  type: "user";
  session: string;
  player: string;
  goal: string;
  persona: string;
}
interface SimulationEnd {
  type: "ending";
  session: string;
  text: string;
}
interface JudgeCall {
  question: JudgeQuestion;
  model: string | null;
  settings?: string;
  score: number | null;
  choice?: string;
  claims?: Claim[];
  unseen?: string[];
  reasoning: string;
  raw: string;
  error: string | null;
  usage: ModelUsage[];
  reused: boolean;
}
interface JudgeQuestion {
  kind:
    | "closed_qa"
    | "factuality"
    | "summarizes"
    | "rubric"
    | "classify"
    | "faithfulness"
    | "answer_relevance"
    | "context_recall";
  criterion: string;
  prompt: string;
  material: string;
  choices?: {
    [k: string]: number;
  };
}
interface Claim {
  text: string;
  holds: boolean;
  reason: string;
}
interface ModelUsage {
  inputTokens: number | null;
  outputTokens: number | null;
  cacheReadTokens: number | null;
  cacheWriteTokens: number | null;
  requests: number | null;
  model: string | null;
  costUSD: number | null;
  cacheWrite1hTokens?: number;
}
interface FileChange {
  path: string;
  change: "added" | "modified" | "deleted";
  patch: string;
}
interface Span {
  traceId: string;
  spanId: string;
  parentSpanId: string | null;
  name: string;
  kind: "model" | "tool" | "agent" | "turn" | "other";
  startMs: number;
  endMs: number;
  turn: number | null;
  attributes: [string, string | null][];
}
interface LogLine {
  source: "eval" | "adapter";
  text: string;
  time: string;
}
interface ListedArtifact {
  name: string;
  document: string;
  bytes: number;
}
interface EvalInfo {
  id: string;
  description: string;
  tags: string[];
  file: string;
  line: number;
  passRate?: number;
}
interface Plan {
  adapter: string;
  reasoningEffort: string | null;
  flags: string | null;
}
interface Classification {
  category: string;
  by: string;
  model: string | null;
  reason: string;
}
interface Review {
  assertion: number | null;
  outcome: string;
  right: boolean | null;
  labels: Label[];
}
interface Label {
  time: string;
  by: string;
  byModel?: boolean;
  run: string;
  experiment: string;
  id: string;
  attempt: number;
  origin: string;
  judge: Target | null;
  verdict: "passed" | "failed";
  expected: ("passed" | "failed") | null;
  note: string;
}
interface Target {
  question: string;
  threshold: number;
  marks: string[];
}
interface Try {
  result: AttemptResult;
  timed: boolean;
  tokens: number | null;
  decisive: number[];
  notices: string[];
  conversation: (Turn | Command | History | SimulatedUser | SimulationEnd)[];
  judges: JudgeCall[];
  diff: FileChange[];
  trace: Span[];
  logs: LogLine[];
  artifacts: ListedArtifact[];
  behaviour: string | null;
  manifest: string | null;
}
interface Artifact {
  base64: string;
}
interface Queue {
  items: Queued[];
  notices: string[];
}
interface Pulse {
  stamps: {
    [k: string]: string;
  };
  running: Progress[];
}
interface Progress {
  run: string;
  planned: number;
  outcomes: {
    [k: string]: number;
  };
  latest: [string, string][];
  flights: [string, number, number][];
}
interface Flight {
  result: AttemptResult | null;
  betweenTries: boolean;
  tokens: number | null;
  conversation: (Turn | Command | History | SimulatedUser | SimulationEnd)[];
  full: boolean;
  stored: boolean;
  version: string | null;
  onlyChanges: boolean;
}
interface Comparison {
  format: string;
  formatVersion: number;
  a: SideInfo;
  b: SideInfo;
  maxDrop: number;
  maxRegressed: number | null;
  margin?: number;
  verdict: "better" | "worse" | "within_margin" | "no_clear_difference" | "too_little_data" | "incomplete";
  conclusion: string;
  exitCode: number;
  pairs: number;
  passRate: Change | null;
  regressed: Flip[];
  improved: Flip[];
  broken: string[];
  collapsed: string[];
  gates: GateResult[];
  edited: string[];
  durationMs: Change | null;
  tokens: Change | null;
  costUSD: Change | null;
  userCostUSD: Change | null;
  score: Change | null;
  metrics: {
    [k: string]: Change;
  };
  metricUnits: {
    [k: string]: string;
  };
  softScores: {
    [k: string]: Change;
  };
  onlyA: string[];
  removed: string[];
  onlyB: string[];
  unpaired: string[];
  gaps: string[];
  notes: string[];
}
interface SideInfo {
  runId: string;
  experiment: string;
  agent: string | null;
  model: string | null;
  startedAt: string;
  errored: number;
  timedOut: number;
}
interface Change {
  a: number;
  b: number;
  difference: number;
  interval: Interval | null;
  evals: number;
}
interface Flip {
  id: string;
  aPassed: number;
  aAttempts: number;
  bPassed: number;
  bAttempts: number;
  difference: number;
}
interface GateResult {
  gate: string;
  outcome: "passed" | "failed" | "undecided";
  reason: string;
  change: Change | null;
}
interface SliceChanges {
  slices: SliceChange[];
}
interface SliceChange {
  value: string;
  passRate: Change | null;
  regressed: number;
  improved: number;
  standsOut: ("worse" | "better") | null;
}

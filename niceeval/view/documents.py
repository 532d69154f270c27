"""The types of the JSON documents that the page draws.

`make -C viewer_tools generate` writes the page's TypeScript types from these, under the same names.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal, NamedTuple, NotRequired

from pydantic import Field, computed_field
from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot describe typing's.

from niceeval import model, results
from niceeval.model import events
from niceeval.model.outcomes import rare
from niceeval.model.runs import GitState
from niceeval.results.classification import Classification
from niceeval.results.slicing import Slice, SliceChange

SideName = tuple[str, int]
"""A run's id, and an experiment's index in that run's plan."""


class ListedRun(TypedDict):
    """A run, with a mark for each experiment that it is no full run of."""

    id: str
    startedAt: datetime
    experiments: list[str]
    marks: list[str | None]


class UnreadableRun(TypedDict):
    id: str
    reason: str


class Index(TypedDict):
    """The list of runs, which every page load begins with. Only an export has `comparable`."""

    suite: str
    runs: list[ListedRun]
    latest: list[SideName]
    unreadable: list[UnreadableRun]
    selection: bool
    """Whether `--run` has left some runs out."""
    comparable: NotRequired[list[SideName]]


class BriefStatistics(results.Statistics):
    flaky: list[Any] = Field(exclude=True)


class Experiment(results.ExperimentSummary):
    """An experiment's figures, without the lists that grow with its evals."""

    statistics: BriefStatistics
    unstarted_attempts: list[tuple[str, int]] = Field(exclude=True)
    eval_pass_rates: dict[str, float] | None = Field(default=None, exclude=True)
    left_out: list[str] | None = Field(default=None, exclude=True)
    description: str
    total_tokens: int | None
    mark: str | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def finished(self) -> int:
        return super().finished


class RunHead(results.Summary):
    """A run's figures, without its attempts."""

    results: list[model.AttemptResult] = Field(default_factory=list, exclude=True)
    experiments: list[Experiment]  # type: ignore[assignment]
    id: str
    notices: list[str]
    git: GitState | None
    rescored_from: str | None


class Cell(NamedTuple):
    """One eval in one experiment. `outcomes` has the first letter of each attempt's outcome."""

    id: str
    outcomes: str
    passed: int
    counted: int
    why: str


class RunContent(RunHead):
    """A run's figures, with a list of cells for each experiment, and each eval's tags."""

    cells: list[list[Cell]]
    tags: dict[str, list[str]]
    has_cases: bool
    version: str | None
    """While the run goes on, `since/VERSION/run/ID` names what has changed since this document."""
    only_changes: bool
    """Whether it lacks the tags, and cells that are as they were in the version asked for."""


class Cases(TypedDict):
    """The case of each eval, as text."""

    cases: dict[str, str]


class SliceFields(TypedDict):
    fields: list[str]


class Slices(TypedDict):
    slices: list[Slice]


class SliceChanges(TypedDict):
    slices: list[SliceChange]


class RunHistory(TypedDict):
    runs: list[RunHead]


class EvalInfo(TypedDict):
    id: str
    description: str
    tags: list[str]
    file: str
    line: int
    passRate: NotRequired[float]


class LastResult(TypedDict):
    run: str
    experiment: str
    cell: Cell
    edited: bool
    """Whether the eval has changed since."""


class CatalogueEntry(EvalInfo):
    """An eval as the newest run that has it describes it, with its last result in each experiment."""

    metadata: str | None
    run: str
    caseRun: str | None
    """The newest run that stored its case."""
    removed: bool
    last: list[LastResult]


class Catalogue(TypedDict):
    evals: list[CatalogueEntry]


class Source(TypedDict):
    """An eval file, with the first and last line of each top-level statement."""

    text: str
    blocks: list[tuple[int, int]]


class Sources(TypedDict):
    files: dict[str, Source]
    notice: str | None


class AdapterLogs(TypedDict):
    """The name and the text of each log."""

    logs: list[tuple[str, str]]


class RequestAsText(model.InputRequest):
    input: str | None


class Answer(model.InputResponse):
    """An answer, with what it is about and the label of the option that it chose."""

    about: str
    label: str | None


class Requested(events.InputRequested):
    """A request for input, with its answer if one came."""

    request: RequestAsText
    answer: Answer | None = rare()


class Call(TypedDict):
    """A tool call or a subagent, with its result and what happened inside it."""

    type: Literal["tool", "subagent"]
    name: str
    status: str
    depth: int
    items: list[Item]
    output: str | None
    beganIn: int | None
    endedIn: int | None
    cut: bool
    tool: NotRequired[str]
    gist: NotRequired[str]
    input: NotRequired[str | None]
    code: NotRequired[int | None]
    remoteUrl: NotRequired[str | None]


Item = events.Message | events.Thinking | events.Compaction | events.AgentError | Requested | Call


class Turn(TypedDict):
    """A turn and its events. One that is missing from `turns.json` has no status or duration."""

    type: Literal["turn"]
    turn: int
    session: str
    status: str | None
    coverage: str
    coverageNote: str
    durationMs: float | None
    files: list[str]
    answers: list[Answer]
    data: str | None
    items: list[Item]
    simulated: NotRequired[bool]


class History(TypedDict):
    """The earlier messages that a session was given."""

    type: Literal["history"]
    session: str
    items: list[SeededMessage | Call]


class SeededMessage(TypedDict):
    type: Literal["seeded"]
    role: str
    text: str


class SimulatedUser(TypedDict):
    """Who talks in the turns that follow. `player` names the model or the function."""

    type: Literal["user"]
    session: str
    player: str
    goal: str
    persona: str


class SimulationEnd(TypedDict):
    type: Literal["ending"]
    session: str
    text: str


Block = Turn | events.Command | History | SimulatedUser | SimulationEnd


class Span(model.Span):
    attributes: list[tuple[str, str | None]]  # type: ignore[assignment]


class ListedArtifact(TypedDict):
    """An artifact's name as it was attached, and the name of its document within the run."""

    name: str
    document: str
    bytes: int


class Try(TypedDict):
    """One try's result and evidence. `notices` names the files that could not be read."""

    result: model.AttemptResult
    timed: bool
    """False if the try was lost, so that even its time is unknown."""
    tokens: int | None
    decisive: list[int]
    """The indices of the assertions that kept it from passing."""
    notices: list[str]
    conversation: list[Block]
    judges: list[model.JudgeCall]
    diff: list[model.FileChange]
    trace: list[Span]
    logs: list[model.LogLine]
    artifacts: list[ListedArtifact]
    behaviour: str | None
    manifest: str | None


class Plan(TypedDict):
    adapter: str
    reasoningEffort: str | None
    flags: str | None


class Review(TypedDict):
    """The verdict of an attempt, or of the judge assertion at this index, with its labels."""

    assertion: int | None
    outcome: str
    right: bool | None
    labels: list[results.Label]


class Queued(NamedTuple):
    attempt: str
    assertion: int | None
    outcome: str
    right: bool | None


class Queue(TypedDict):
    items: list[Queued]
    notices: list[str]


class Progress(TypedDict):
    """How far a run has come."""

    run: str
    planned: int
    outcomes: dict[str, int]
    latest: list[tuple[str, str]]
    """The name and the outcome of the last few attempts, newest first."""
    flights: list[tuple[str, int, int]]
    """The name of each attempt in flight, the number of its try, and the size of its record."""


class Pulse(TypedDict):
    """How the runs stand. A run's stamp changes whenever the run does."""

    stamps: dict[str, str]
    running: list[Progress]


class Flight(TypedDict):
    """An attempt in flight. Without a `result` it is not, and then it may be `stored`."""

    result: model.AttemptResult | None
    """Its latest try, with what the tries before it spent."""
    betweenTries: bool
    """Whether that try has ended, and the next has no record yet."""
    tokens: int | None
    conversation: list[Block]
    full: bool
    stored: bool
    version: str | None
    onlyChanges: bool
    """Whether the conversation has null for each block or item that is as in the version asked for."""


class Attempt(Try):
    """An attempt's result, whose spend covers all its tries, with the evidence of the last."""

    case: str | None
    eval: EvalInfo | None
    plan: Plan
    siblings: list[tuple[int, str]]
    """The number and outcome of each attempt at this eval in this experiment."""
    rivals: list[str]
    """The run's other experiments that tried this eval, those with a pass first."""
    previousMiss: str | None
    nextMiss: str | None
    classification: Classification | None
    reviews: list[Review]
    tries: list[Try]
    settled: bool
    """False if `--resume` would replace the result."""


class Artifact(TypedDict):
    base64: str


class Documents(TypedDict):
    """Every kind of document, by the first part of its name."""

    index: Index
    history: RunHistory
    catalogue: Catalogue
    run: RunContent
    cases: Cases
    fields: SliceFields
    slices: Slices
    sources: Sources
    adapters: AdapterLogs
    attempt: Attempt
    artifact: Artifact
    queue: Queue
    pulse: Pulse
    flight: Flight
    compare: results.Comparison
    compareSlices: SliceChanges

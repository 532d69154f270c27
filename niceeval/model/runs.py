"""A run's plan, as `run.json` holds it."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from pydantic import Field

from niceeval.model.adapters import Identity
from niceeval.model.base import Record
from niceeval.model.outcomes import rare
from niceeval.model.sampling import DEFAULT_MARGIN, Decision, Sampling
from niceeval.model.shards import WholePlan
from niceeval.model.text import show
from niceeval.model.usage import Usage

FORMAT = "niceeval.results"
FORMAT_VERSION = 1


class EvalInfo(Record):
    """An eval as a run's plan describes it."""

    id: str
    description: str = ""
    tags: list[str] = Field(default_factory=list)
    file: str = ""
    line: int = 0
    pass_rate: float | None = rare()
    metadata: dict[str, Any] | None = rare()


class LostSpend(Record):
    """What attempts that were never stored are known to have spent. Each figure is a lower bound."""

    usage: Usage | None = None
    estimated_cost_usd: float | None = None
    judge_usage: Usage | None = None
    judge_cost_usd: float | None = None
    user_usage: Usage | None = None
    user_cost_usd: float | None = None


class ExperimentInfo(Record):
    """An experiment as a run's plan describes it, with the ids of its evals."""

    id: str
    description: str = ""
    adapter: str = ""
    """The command or the addresses."""
    model: str | None = None
    reasoning_effort: str | None = None
    flags: dict[str, Any] = Field(default_factory=dict)
    runs: int = 1
    early_exit: bool = False
    pass_rate: float = 1.0
    max_error_rate: float = 0.0
    budget: float | None = None
    evals: list[str] = Field(default_factory=list)
    left_out: list[str] | None = rare()
    """The evals that `--until-decided` did not need, so that the run is a sample. `evals` lacks them."""
    lost: int = rare(0)
    """Attempts that began, and whose spend was never stored."""
    lost_spend: LostSpend | None = rare()
    """What is known of that spend, in a rescore or a merge of the run that lost it."""


class Settings(Record):
    """The flags of `niceeval exp` that choose and shape a run. None leaves the choice to the suite."""

    experiments: list[str] = Field(default_factory=list)
    evals: list[str] = Field(default_factory=list)
    tags: list[str] = Field(default_factory=list)
    runs: int | None = None
    max_concurrency: int | None = None
    timeout: float | None = None
    budget: float | None = None
    strict: bool = False
    early_exit: bool | None = None
    endpoint: list[str] = Field(default_factory=list)
    keep_sandbox: bool = False
    failed: bool = False
    cached: bool = False
    shard: str | None = rare()
    """The share of the evals to run, such as "2/8"."""
    limit: int | None = rare()
    """The most evals to run, as a sample that `seed` decides."""
    seed: int = rare(0)
    model: str | None = rare()
    """The model to use in place of each experiment's own."""
    flags: dict[str, Any] | None = rare()
    """Flags to add to each experiment's own, or to use in their place."""
    watch_rerun: bool = rare(False)
    """It is a later run of a watch, which holds only the evals that an edit affected."""
    until_decided: bool = rare(False)
    """It stops once its comparison is decided, and that gives its exit code."""
    margin: float | None = rare()
    against: str | None = rare()
    """The stored baseline of `until_decided`, as `RUN:EXPERIMENT`."""

    @property
    def sampling(self) -> Sampling | None:
        """How the run draws its evals, if it is `until_decided`."""
        margin = DEFAULT_MARGIN if self.margin is None else self.margin
        return Sampling(seed=self.seed, margin=margin) if self.until_decided else None

    @property
    def overrides(self) -> list[str]:
        """The arguments that change the experiments, as they would be typed. Empty if there are none."""
        flags = [f"--flag {name}={show(value, 60)}" for name, value in sorted((self.flags or {}).items())]
        return flags if self.model is None else [f"--model {self.model}", *flags]

    @property
    def selection(self) -> list[str]:
        """The arguments that leave evals out, as they would be typed. Empty if there are none."""
        flags = [f"--tag {tag}" for tag in self.tags] + ["--failed"] * self.failed
        flags += [f"--limit {self.limit}" + f" --seed {self.seed}" * bool(self.seed)] if self.limit else []
        flags += ["--watch"] * self.watch_rerun
        return sorted([*self.evals, *flags, *([f"--shard {self.shard}"] if self.shard else [])])


class GitState(Record):
    commit: str
    dirty: bool


class RunInfo(Record):
    """A run's plan and state, as `run.json` holds them."""

    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    id: str
    version: str = ""
    """The version of niceeval that made the run."""
    suite: str = ""
    started_at: datetime
    completed_at: datetime | None = None
    """None while the run goes on, and for good if it was killed."""
    duration_ms: int | None = None
    interrupted: bool = False
    problems: list[str] = Field(default_factory=list)
    """Why attempts did not start or could not be stored."""
    warnings: list[str] = Field(default_factory=list)
    rescored_from: str | None = None
    """The id of the run whose evidence was scored again to make this one."""
    merged_from: list[str] | None = rare()
    """The ids of the shards that `niceeval merge` made this run of."""
    whole: WholePlan | None = rare()
    """For a shard, the run that it is a part of."""
    decision: Decision | None = rare()
    """What `--until-decided` concluded, once the run has ended."""
    settings: Settings = Field(default_factory=Settings)
    git: GitState | None = None
    adapters: dict[str, Identity] = Field(default_factory=dict)
    """The identity of each experiment's adapter, by experiment id."""
    plan: list[ExperimentInfo] = Field(default_factory=list)
    plan_fingerprint: str = ""
    code_digest: str | None = rare()
    """A hash of niceeval's own code, which may change while its version stays the same."""
    evals: list[EvalInfo] = Field(default_factory=list)
    """Every eval of the suite, in the plan or not."""

"""The options of a run, as `niceeval exp` and `niceeval.run` take them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationError

from niceeval.model import Options, Settings, UsageError
from niceeval.model.shards import Shard
from niceeval.project.definitions import JsonObject, Names


def _split_at_commas(values: Sequence[str]) -> list[str]:
    parts = [part.strip() for value in values for part in value.split(",")]
    if "" in parts:
        raise UsageError(
            "An experiment, a tag or an address is empty. Is a variable unset, or a comma astray?"
        )
    return parts


def _path_as_text(value: object) -> object:
    return fspath(value) if isinstance(value, PathLike) else value


_CommaList = Annotated[Names, AfterValidator(_split_at_commas)]


class RunOptions(Options):
    """Checked options. Those that shape the run are stored with it, as its `settings`."""

    experiments: _CommaList = ()
    evals: Names = ()
    tags: _CommaList = ()
    runs: PositiveInt | None = None
    max_concurrency: PositiveInt | None = None
    timeout: PositiveFloat | None = None
    budget: PositiveFloat | None = None
    strict: bool = False
    early_exit: bool | None = None
    endpoint: _CommaList = ()
    keep_sandbox: bool = False
    failed: bool = False
    cached: bool = False
    shard: Annotated[str, AfterValidator(lambda text: str(Shard.parse(text)))] | None = None
    limit: PositiveInt | None = None
    seed: int = 0
    until_decided: bool = False
    margin: float | None = None
    against: Annotated[str, BeforeValidator(_path_as_text), Field(min_length=1)] | None = None
    model: Annotated[str, Field(min_length=1)] | None = None
    flags: Annotated[JsonObject | None, AfterValidator(lambda flags: flags or None)] = None
    pdb: bool = False
    verbose: bool = False
    resume: bool | Annotated[str, Field(min_length=1)] = False
    dry: bool = False
    quiet: bool = False
    json_file: Path | None = None
    junit_file: Path | None = None
    executor: Literal["local", "ray"] = "local"

    @property
    def settings(self) -> Settings:
        return Settings.model_validate({name: value for name, value in self if name in Settings.model_fields})


class RunKeywords(TypedDict, total=False):
    """The keywords of `run` and `run_async`, for type checkers."""

    tags: str | Sequence[str]
    tag: str | Sequence[str]
    runs: int | None
    max_concurrency: int | None
    timeout: float | None
    budget: float | None
    strict: bool
    early_exit: bool | None
    endpoint: str | Sequence[str]
    keep_sandbox: bool
    failed: bool
    cached: bool
    shard: str | None
    limit: int | None
    seed: int
    until_decided: bool
    margin: float | None
    against: str | PathLike[str] | None
    model: str | None
    flags: Mapping[str, Any] | None
    pdb: bool
    verbose: bool
    resume: bool | str
    quiet: bool
    json: str | PathLike[str] | None
    junit: str | PathLike[str] | None
    executor: Literal["local", "ray"]


# These are named as the flags are. A pydantic model cannot have a field called `json`.
_FIELDS = {"tag": "tags", "json": "json_file", "junit": "junit_file"}


def check_options(**given: Any) -> RunOptions:
    """Checks options by their flags' names. None means the default. Raises UsageError."""
    fields = {_FIELDS.get(name, name): value for name, value in given.items() if value is not None}
    if given.get("tag") and given.get("tags"):
        raise UsageError("tag= and tags= are the same option. Give one.")
    if "against" in fields:
        fields["until_decided"] = True
    try:
        options = RunOptions.model_validate(fields)
    except ValidationError as invalid:
        raise UsageError(
            "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in invalid.errors()) + "."
        ) from None
    if options.failed and (options.resume or options.cached):
        raise UsageError("--failed repeats failures, which --resume and --cached would keep. Give it alone.")
    if options.failed and options.shard:
        raise UsageError("--failed cannot be sharded, since each machine has its own results. Give it alone.")
    if options.seed and not (options.limit or options.until_decided):
        raise UsageError("--seed chooses the sample of --limit or --until-decided. Give both.")
    _check_until_decided(options)
    if options.verbose and options.quiet:
        raise UsageError("--verbose and --quiet contradict each other. Give one.")
    if options.executor == "ray" and (options.pdb or options.verbose):
        raise UsageError("--pdb and --verbose do not work with --executor ray. Run on this machine.")
    if options.pdb and not options.max_concurrency:
        # The first miss is then the plan's first, and nothing is paid for behind the prompt.
        return options.model_copy(update={"max_concurrency": 1})
    return options


def _check_until_decided(options: RunOptions) -> None:
    if options.margin is not None and not options.until_decided:
        raise UsageError("--margin is for --until-decided or --against. Give one of them too.")
    if options.margin is not None and not 0 <= options.margin < 1:
        raise UsageError(
            f"--margin is a share from 0 to below 1, not {options.margin:g}. For 5 points, give 0.05."
        )
    flag = "--against" if options.against else "--until-decided"
    if options.until_decided and options.shard:
        raise UsageError(f"{flag} cannot be sharded, since one process counts the pairs. Use --executor ray.")
    if options.until_decided and options.failed:
        raise UsageError(
            f"{flag} needs evals drawn at random, and --failed picks failures. Give one of them."
        )
    if options.against and options.resume:
        raise UsageError("--resume keeps the baseline that the run began with. Leave out --against.")

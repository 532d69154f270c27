"""Finds a suite's root, config, evals and experiments."""

from __future__ import annotations

import atexit
import copy
import inspect
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from niceeval.context import EvalContext, EvalSandbox
from niceeval.model import EvalInfo, UsageError
from niceeval.model.base import hint
from niceeval.project.datasets import case_ids
from niceeval.project.definitions import Config, EvalDefinition, EvalOptions, Experiment, defined
from niceeval.project.inputs import Inputs
from niceeval.project.isolation import suite_environment, suite_imports
from niceeval.project.loading import cause_of, load
from niceeval.project.walking import walk

CONFIG_FILE = "niceeval_config.py"


@dataclass(frozen=True, slots=True, eq=False)
class Eval:
    """One thing to attempt: an eval, or one case of it."""

    id: str
    file: str
    # Both hold every case of the dataset, which would make the repr of a plan grow with its square.
    definition: EvalDefinition = field(repr=False)
    arguments: tuple[Any, ...]
    """The case, if there is one."""
    options: EvalOptions = field(repr=False)
    """Those of the definition, as they come out for this case."""

    def fresh_arguments(self) -> tuple[Any, ...]:
        """A copy of the case where one can be made, so that one attempt's edits reach no other."""
        try:
            return copy.deepcopy(self.arguments)
        except Exception:
            return self.arguments

    def bound_to(self, t: EvalContext) -> Callable[[], Awaitable[object]]:
        return partial(self.definition.function, t, *self.fresh_arguments())

    def setup_for(self, sandbox: EvalSandbox) -> Callable[[], Awaitable[object]]:
        setup = self.options.setup
        assert setup
        return partial(setup, sandbox, *self.arguments_for(setup))

    def arguments_for(self, step: Callable[..., object]) -> tuple[Any, ...]:
        """The case for a `setup` or `prepare`, if that has a second argument that needs one."""
        rest = list(inspect.signature(step).parameters.values())[1:2]
        positional = [
            each for each in rest if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        takes_case = any(each.default is each.empty for each in positional)
        return tuple(self.fresh_arguments()) if takes_case else ()

    def info(self) -> EvalInfo:
        return _describe(self.definition, self.file).model_copy(
            update={"tags": list(self.options.tags), "id": self.id}
        )


@lru_cache(maxsize=1024)
def _describe(definition: EvalDefinition, file: str) -> EvalInfo:
    return EvalInfo(
        id="",
        description=inspect.cleandoc(definition.function.__doc__ or ""),
        file=file,
        line=_first_line(definition, file),
        pass_rate=definition.options.pass_rate,
        metadata=definition.options.metadata,
    )


def under(prefix: str, name: str) -> bool:
    """Whether an id starts with these whole segments."""
    return f"{name}/".startswith(f"{prefix.rstrip('/')}/")


def find_root(start: Path) -> Path:
    for folder in (start, *start.parents):
        if (folder / "experiments").is_dir():
            return folder
    raise UsageError(
        f"Neither {start} nor a folder above it holds experiments/. "
        "Go to a suite, name one with -C DIR, or make one with `niceeval init`."
    )


class Suite:
    """The suite at or above a folder. While it is open, its helpers can be imported and its `.env` is set.

    Closing it, as `with` does, puts the process back as it was.
    """

    def __init__(self, start: Path | None = None) -> None:
        self.root = find_root((start or Path.cwd()).resolve())
        self.origin = self.root
        """The folder that `root` is a copy of, on a cluster's worker."""
        self.sources: dict[str, str] = {}
        self.experiment_files: dict[str, str] = {}
        self.inputs = Inputs(self.root)
        with ExitStack() as stack:
            stack.enter_context(suite_environment(self.root))
            stack.enter_context(suite_imports(self.root))
            stack.enter_context(self.inputs.watching())
            self._changes = stack.pop_all()
        # A command leaves its suite open, for the exit handlers that the suite's code registers.
        atexit.register(self._changes.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        atexit.unregister(self._changes.close)
        self._changes.close()

    @property
    def name(self) -> str:
        return self.config.name or self.root.name

    @cached_property
    def config(self) -> Config:
        if not (self.root / CONFIG_FILE).exists():
            return Config()
        config = getattr(self._load(self.root / CONFIG_FILE)[0], "config", None)
        if not isinstance(config, Config):
            raise UsageError(f"{CONFIG_FILE}: it needs a line `config = define_config(...)`.")
        return config

    @cached_property
    def evals(self) -> dict[str, Eval]:
        found: dict[str, Eval] = {}
        problems = []
        for file in _python_files(self.root / "evals"):
            if file.name.endswith("_eval.py"):
                try:
                    for item in self._evals_in(file):
                        if found.setdefault(item.id, item) is not item:
                            raise UsageError(f"{item.file}: {found[item.id].file} has the id {item.id} too.")
                except UsageError as error:
                    problems.append(str(error))
        if problems:
            raise UsageError("\n".join(problems))
        return found

    def experiments(self, wanted: Sequence[str] = ()) -> dict[str, Experiment]:
        """The experiments named by id or folder, or all. Other experiments' files are not run."""
        folder = self.root / "experiments"
        files = {
            name: file
            for file in _python_files(folder)
            if "/_" not in f"/{(name := file.relative_to(folder).with_suffix('').as_posix())}"
        }
        found: dict[str, Experiment] = {}
        for name, file in files.items():
            if not wanted or any(under(each, name) or under(name, each) for each in wanted):
                for key, experiment in self._experiments_in(name, file):
                    if found.setdefault(key, experiment) is not experiment:
                        raise UsageError(f"experiments/{name}.py: another file has the id {key} too.")
                    self.experiment_files[key] = f"experiments/{name}.py"
        for each in wanted:
            if not any(under(each, key) for key in found):
                advice = hint(each, {**files, **found})
                if files and any(under(each, name) for name in self.evals):
                    advice = f"Evals come after an experiment: niceeval exp {min(files)} {each}"
                raise UsageError(f"No experiment is called {each!r}. {advice}")
        return {key: item for key, item in found.items() if not wanted or any(under(w, key) for w in wanted)}

    def _load(self, file: Path) -> tuple[ModuleType, str]:
        with self.inputs.loading(file):
            return load(self.root, file)

    def _evals_in(self, file: Path) -> Iterator[Eval]:
        relative = file.relative_to(self.root).as_posix()
        made: list[EvalDefinition] = []
        token = defined.set(made)
        try:
            module, self.sources[relative] = self._load(file)
        finally:
            defined.reset(token)
        named = {
            name: value
            for name, value in vars(module).items()
            if isinstance(value, EvalDefinition) and not _from_another_eval_file(value, module.__name__)
        }
        for definition in made:
            if definition.function.__module__ == module.__name__ and definition not in named.values():
                raise UsageError(
                    f"{relative}:{_first_line(definition, relative)}: this eval would never run, since it "
                    "has no name of its own at the top of the file. Does a later one have the same name?"
                )
        if not named:
            raise UsageError(f"{relative}: it defines no eval. Put @define_eval on an async function.")
        prefix = relative.removeprefix("evals/").removesuffix("_eval.py")
        for name, definition in named.items():
            yield from _expand(f"{prefix}/{name}", relative, definition)

    def _experiments_in(self, name: str, file: Path) -> Iterator[tuple[str, Experiment]]:
        module, _ = self._load(file)
        one, many = getattr(module, "experiment", None), getattr(module, "experiments", None)
        if isinstance(many, Mapping) and many and all(isinstance(item, Experiment) for item in many.values()):
            if isinstance(one, Experiment):
                raise UsageError(f"experiments/{name}.py: define `experiment` or `experiments`, not both.")
            yield from ((f"{name}/{key}", item) for key, item in many.items())
        elif isinstance(one, Experiment):
            yield name, one
        else:
            raise UsageError(
                f"experiments/{name}.py: it needs `experiment = define_experiment(...)`, or `experiments`, "
                "a dict of them. The name of a helper file starts with _."
            )


def _expand(name: str, file: str, definition: EvalDefinition) -> Iterator[Eval]:
    cases = definition.options.cases
    if cases is None:
        yield Eval(name, file, definition, (), definition.options)
        return
    try:
        ids = case_ids(cases)
    except UsageError as error:
        raise UsageError(f"{file}: the cases of {name}: {error}") from None
    for key, case in zip(ids, cases, strict=True):
        try:
            options = definition.options_for(case)
        except Exception as error:
            where = f"{file}:{_first_line(definition, file)}"
            raise UsageError(f"{where}: the options of {name}/{key}: {cause_of(error)}") from None
        yield Eval(f"{name}/{key}", file, definition, (case,), options)


def _from_another_eval_file(definition: EvalDefinition, module: str) -> bool:
    home = definition.function.__module__
    return home != module and home.endswith("_eval")


def _first_line(definition: EvalDefinition, file: str) -> int:
    code = getattr(inspect.unwrap(definition.function), "__code__", None)
    return int(code.co_firstlineno) if code and code.co_filename.endswith(file) else 0


def _python_files(folder: Path) -> list[Path]:
    found = [folder / path for path in walk(folder, hidden=False)]
    for link in found:
        if not link.suffix and not os.path.exists(link):
            raise UsageError(
                f"{link} is a link to {os.readlink(link)}, which does not exist, so its files cannot run. "
                "Fix the link or delete it."
            )
    return sorted(file for file in found if file.suffix == ".py")

"""Reads task folders, and settles what each step inherits from its task."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from niceeval.model import UsageError
from niceeval.model.file_digests import IGNORED_NAMES, copy_digest
from niceeval.model.solutions import SOLUTION_SCRIPT, Solution
from niceeval.tasks import config
from niceeval.tasks.config import TaskConfig, read_config, read_text

CONFIG_FILE = "task.toml"
DOCKERFILE = "Dockerfile"
COMPOSE_FILE = "docker-compose.yaml"
TEST_SCRIPT = "test.sh"

# Marks that keep a benchmark out of training data, which the agent is not shown.
_CANARY = re.compile(
    r"(?:[ \t]*(?:<!--.*canary.*-->[ \t]*|#.*canary.*)(?:\n|\Z))*(?:[ \t]*\n)*", re.IGNORECASE
)


@dataclass(frozen=True)
class Image:
    """An environment: its table, and the folder with its Dockerfile or compose file."""

    config: config.Environment
    folder: Path
    prebuilt: str | None
    has_tests: bool = False
    """It is a verifier's, and brings `/tests` along."""

    @property
    def dockerfile(self) -> Path | None:
        return None if self.prebuilt else _file(self.folder / DOCKERFILE)

    @property
    def compose(self) -> Path | None:
        return _file(self.folder / COMPOSE_FILE)

    @property
    def seeds_workdir(self) -> bool:
        """Whether the folder builds nothing, so that its files go into the workdir."""
        builds = self.compose or _file(self.folder / DOCKERFILE)
        return self.folder.is_dir() and not (builds or self.has_tests)


@dataclass(frozen=True)
class Step:
    """One instruction and its verifier. A task without `[[steps]]` has one, whose name is empty."""

    name: str
    folder: Path
    instruction: str
    agent: config.Agent
    verifier: config.Verifier
    tests: tuple[Path, ...]
    artifacts: tuple[config.Artifact, ...]
    verifier_image: Image | None
    """Set if the verifier has a container of its own."""
    healthcheck: config.Healthcheck | None = None
    min_reward: float | dict[str, float] | None = None

    @property
    def seed(self) -> Path | None:
        """The folder whose files go into the workdir before the step."""
        return self.folder / "workdir" if self.name and (self.folder / "workdir").is_dir() else None

    def verifier_digest(self) -> str:
        """A hash of its tests and their settings, so that `rescore` replays no reward of other tests."""
        return _digest(self.verifier.model_dump_json(exclude_unset=True), *map(_contents, self.tests))


@dataclass(frozen=True)
class Task:
    """A task's folder, read and checked."""

    id: str
    folder: Path
    config: TaskConfig
    image: Image
    steps: tuple[Step, ...]

    @property
    def solution(self) -> Solution | None:
        """The reference solution, unless a step has none."""
        own = (step.folder / "solution" for step in self.steps)
        folders = [folder if folder.is_dir() else self.folder / "solution" for folder in own]
        if not all(_file(folder / SOLUTION_SCRIPT) for folder in folders):
            return None
        return Solution(tuple(map(str, folders)), self.config.solution.env, "/solution")

    def digest(self) -> str:
        """A hash of all its files, by which an edit is noticed."""
        return _digest(_contents(self.folder))


def find_tasks(root: Path) -> dict[str, Path]:
    """The task folders at or below `root`, by id. Raises UsageError if there is none."""
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder. A relative path starts at the file naming it.")
    found = {root.name if each == root else each.relative_to(root).as_posix(): each for each in _tasks(root)}
    if not found:
        raise UsageError(f"{root} holds no task: no folder in it has a {CONFIG_FILE}.")
    return found


def read_task(id: str, folder: Path) -> Task:
    """Reads a task. Raises UsageError if a file is missing or malformed."""
    if not (folder / CONFIG_FILE).exists() and (folder / "task.yaml").exists():
        raise UsageError(f"{folder} is a Terminal-Bench 1 task. Convert it with `harbor task migrate`.")
    task = read_config(folder / CONFIG_FILE)
    image = Image(task.environment, folder / "environment", task.environment.docker_image)
    if not (image.prebuilt or image.dockerfile or image.compose):
        raise UsageError(
            f"{folder} has no environment. Add environment/{DOCKERFILE} or environment/{COMPOSE_FILE}, "
            "or set docker_image."
        )
    steps = tuple(_step(task, image, folder, own) for own in task.steps) or (
        _step(task, image, folder, None),
    )
    for step in steps:
        bundled = step.verifier_image and step.verifier_image.has_tests
        # Windows has test.bat, and is refused for what it is.
        if not (
            bundled or task.environment.os == "windows" or any(_file(f / TEST_SCRIPT) for f in step.tests)
        ):
            raise UsageError(f"{step.folder / 'tests' / TEST_SCRIPT} is missing.")
    return Task(id, folder, task, image, steps)


def _step(task: TaskConfig, image: Image, root: Path, own: config.Step | None) -> Step:
    folder = root / "steps" / own.name if own else root
    text = read_text(folder / "instruction.md")
    instruction = _CANARY.sub("", text, count=1)
    if not instruction.strip():
        raise UsageError(f"{folder / 'instruction.md'} is empty.")
    agent, verifier = task.agent, task.verifier
    places = [(verifier, root / "tests")]
    if own:
        places.append((own.verifier, folder / "tests"))
        agent = agent.model_copy(update=_given(own.agent))
        # As in Harbor, a step's verifier does not inherit the task's timeout.
        merged = {"env": verifier.env | own.verifier.env, "collect": verifier.collect + own.verifier.collect}
        verifier = verifier.model_copy(update=_given(own.verifier) | merged)
    separate = verifier.environment_mode == "separate"
    return Step(
        name=own.name if own else "",
        folder=folder,
        instruction=instruction,
        agent=agent,
        verifier=verifier,
        tests=tuple(tests for _, tests in places if tests.is_dir()),
        artifacts=(*task.artifacts, *(own.artifacts if own else ())),
        verifier_image=_verifier_image(verifier.environment or image.config, places, image)
        if separate
        else None,
        healthcheck=own.healthcheck if own else None,
        min_reward=own.min_reward if own else None,
    )


def _given(table: config.NetworkTable) -> dict[str, object]:
    given = {name: value for name, value in table if value is not None}
    if table.network_mode is None:
        del given["allowed_hosts"]
    return given


def _verifier_image(
    table: config.Environment, places: list[tuple[config.Verifier, Path]], agents: Image
) -> Image:
    """The nearest image of the tests' own, or else a fresh copy of the agent's."""
    for verifier, tests in reversed(places):
        prebuilt = verifier.environment.docker_image if verifier.environment else None
        image = Image(table, tests, prebuilt, has_tests=True)
        if image.prebuilt or image.dockerfile or image.compose:
            return image
    return Image(table, agents.folder, agents.prebuilt)


def _tasks(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    # A task that has lost its task.toml is reported, since leaving it out would change the score.
    if any((folder / name).exists() for name in (CONFIG_FILE, "instruction.md", "task.yaml")):
        yield folder
    elif folder.resolve() not in above:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.name.startswith("."):
                yield from _tasks(child, above | {folder.resolve()})


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _contents(folder: Path) -> list[tuple[str, str]]:
    return [(str(path.relative_to(folder)), copy_digest(path)) for path in _files(folder)]


def _files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    real = Path(os.path.realpath(folder))
    for path in sorted(folder.iterdir()) if real not in above else ():
        if path.name not in IGNORED_NAMES:
            yield from _files(path, above | {real}) if os.path.isdir(path) else [path]


def _file(path: Path) -> Path | None:
    return path if path.is_file() else None

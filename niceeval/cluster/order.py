"""What a worker is told, so that it makes the runner's plan again and can tell if it has."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dotenv import dotenv_values

from niceeval.llm.credentials import PROVIDERS
from niceeval.model import Endpoint, Settings, UsageError
from niceeval.project.datasets import case_digest
from niceeval.results.secrets import secrets_in
from niceeval.runner.plan import Plan

FORWARD_VARIABLE = "NICEEVAL_RAY_ENV"


@dataclass(frozen=True, slots=True)
class Order:
    archive: bytes = field(repr=False)
    root: Path
    folder: Path
    """The runner's working folder, from the root."""
    host: str
    settings: Settings
    evals: dict[str, list[str]]
    """By experiment."""
    outline: dict[str, str | None]
    variables: dict[str, str] = field(repr=False)
    inherits: bool
    """Whether `variables` add to the node's own, or take their place."""
    expected: list[str]
    """The names in `.env`."""


def make_order(plan: Plan, archive: bytes, own_cluster: bool) -> Order:
    root, settings, agent = plan.suite.root, plan.settings, plan.experiments[0].agent
    if settings.endpoint and isinstance(agent, Endpoint):
        settings = settings.model_copy(update={"endpoint": list(agent.addresses)})
    dotenv = dotenv_values(root / ".env", encoding="utf-8-sig")
    return Order(
        archive=archive,
        root=root,
        folder=Path.cwd().relative_to(root) if Path.cwd().is_relative_to(root) else Path(),
        host=socket.gethostname(),
        settings=settings,
        evals={experiment.info.id: experiment.info.evals for experiment in plan.experiments},
        outline=outline(plan),
        variables=dict(os.environ) if own_cluster else _forwarded(),
        inherits=not own_cluster,
        expected=[
            name
            for name, value in dotenv.items()
            if value and not name.startswith(("RAY_", FORWARD_VARIABLE))
        ],
    )


def take_variables(order: Order) -> None:
    urls = _urls_of(list(order.variables))
    for name in [name for name in os.environ if not order.inherits or name.endswith(urls)]:
        del os.environ[name]
    os.environ.update(order.variables)


def outline(plan: Plan) -> dict[str, str | None]:
    """Digests, by name, of what a suite's files may work out differently on another machine."""
    root = str(plan.suite.root)
    # A path into the suite differs by right.
    return {name: None if root in repr(value) else case_digest(value) for name, value in _parts(plan)}


def _parts(plan: Plan) -> Iterator[tuple[str, object]]:
    config = plan.suite.config
    yield "the config's pricing", config.pricing
    # A shard may leave an experiment empty, and a worker plans no such experiment.
    for experiment in (each for each in plan.experiments if each.evals):
        info, where = experiment.info, f"of experiment {experiment.info.id}"
        yield f"the list of evals {where}", sorted(info.evals)
        yield f"the model {where}", (info.model, info.reasoning_effort)
        yield f"the sandbox {where}", repr(experiment.definition.sandbox or config.sandbox)
        yield f"the user's model {where}", experiment.user_model and experiment.user_model.fingerprint()
        yield f"the agent {where}", info.adapter
        yield from ((f"the flag {name} {where}", value) for name, value in info.flags.items())
        variables = experiment.agent.variables
        hidden = secrets_in(variables)
        yield from (
            (f"env[{name!r}] {where}", value) for name, value in variables.items() if value not in hidden
        )
    for item in {item: None for experiment in plan.experiments for item in experiment.evals}:
        options, judge = item.options, item.options.judge or config.judge
        yield (
            f"the eval {item.id}",
            (item.arguments, options.limits, options.min_score, judge and judge.fingerprint()),
        )


def _forwarded() -> dict[str, str]:
    names = os.environ.get(FORWARD_VARIABLE, "").replace(",", " ").split()
    for name in names:
        if name not in os.environ:
            shown = name.partition("=")[0]
            raise UsageError(
                f"{FORWARD_VARIABLE} takes names of variables that are set here, and {shown} is not one."
            )
    urls = _urls_of(names)
    return {name: value for name, value in os.environ.items() if name in names or name.endswith(urls)}


def _urls_of(names: list[str]) -> tuple[str, ...]:
    """The URL variables that travel with these keys, since a key goes only to the URL it was set for."""
    alike = [f"{name.removesuffix('_API_KEY')}_BASE_URL" for name in names if name.endswith("_API_KEY")]
    known = [each.url_variable for each in PROVIDERS.values() if set(each.key_variables) & set(names)]
    return (*alike, *known)

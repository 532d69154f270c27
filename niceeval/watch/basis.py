"""What each eval's verdict rests on now, in the parts that decide between keeping, rescoring and running."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from niceeval.model import AdapterSpec, Identity, Launch
from niceeval.model.file_digests import file_digest
from niceeval.project import Eval
from niceeval.project.adapter_sources import is_code
from niceeval.project.datasets import case_digest
from niceeval.project.discovery import CONFIG_FILE
from niceeval.project.sources import Sources
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.plan import Plan, PlannedExperiment
from niceeval.watch.code import Code, Shape
from niceeval.watch.files import Stamps


@dataclass(frozen=True, slots=True)
class Basis:
    """What one eval's verdict in one experiment rests on."""

    conversation: object
    """All that may change what the agent does. While it holds, a recording stands for the agent."""
    grading: object
    """All else that may change the verdict."""


class Bases:
    """The bases of a plan's evals. `outside` stands for the agent's files beyond the suite."""

    def __init__(
        self, plan: Plan, files: Stamps, outside: Stamps, endpoints: Mapping[AdapterSpec, Identity | None]
    ) -> None:
        suite, fingerprints = plan.suite, Fingerprints(plan)
        self.code = Code(suite)
        self.of: dict[tuple[str, str], Basis] = {}
        self.launched: dict[AdapterSpec, list[object]] = defaultdict(list)
        """What each launched adapter is started from."""
        self._root, self._sandboxes = suite.root, dict[int, tuple[object, object]]()
        sources, world = Sources(suite), (file_digest(suite.root / ".env"), hash(frozenset(outside.items())))
        for experiment in plan.experiments:
            name, spec = experiment.info.id, experiment.agent
            if isinstance(spec, Launch):
                agent: object = spec, fingerprints.files.sources[name], world
                self.launched[spec].append(agent)
            else:
                agent = spec, endpoints.get(spec), self._agents_code(files), world
            common = agent, fingerprints.experiments[name]
            settings = [sources.digests(suite.root / f) for f in (CONFIG_FILE, suite.experiment_files[name])]
            for item in experiment.evals:
                self.of[name, item.id] = self._basis(experiment, item, common, settings)

    def _basis(self, experiment: PlannedExperiment, item: Eval, common: object, settings: object) -> Basis:
        shape: Shape = self.code.shape(item)
        # A case with no stable form equals nothing.
        case = (case_digest(item.arguments[0]) or object()) if item.arguments else None
        if id(sandbox := experiment.sandbox_for(item)) not in self._sandboxes:
            self._sandboxes[id(sandbox)] = sandbox, sandbox and sandbox.fingerprint(self._root)
        setting = experiment.timeout_for(item), self._sandboxes[id(sandbox)][1]
        return Basis((common, case, setting, shape.without_assertions), (shape.whole, settings))

    def _agents_code(self, files: Stamps) -> Stamps:
        """An endpoint's source is unknown, so all code that is not the evals' may be part of it."""
        theirs = {self._root / name for name in ("evals", "experiments", CONFIG_FILE)}
        return {
            path: stamp
            for path, stamp in files.items()
            if is_code(path.name) and theirs.isdisjoint((path, *path.parents))
        }

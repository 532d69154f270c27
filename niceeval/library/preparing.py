"""Fetches and builds, ahead of a run, what its sandboxes need."""

from collections import defaultdict
from collections.abc import Callable

from niceeval.agents.adapters import package_of
from niceeval.agents.converters import AgentBroke
from niceeval.agents.install import Installer
from niceeval.agents.options import VARIABLE, Options
from niceeval.client import AdapterDown
from niceeval.model import AttemptError, Launch
from niceeval.project import Eval
from niceeval.runner.dry import describe_agents
from niceeval.runner.executor import LocalExecutor
from niceeval.runner.plan import Plan, PlannedExperiment, check_refusals, known_secrets
from niceeval.runner.prepared import PreparedSandboxes
from niceeval.sandbox import Provider, SandboxError, Workspace, open_workspace

Say = Callable[[str], None]


async def prepare(plan: Plan, say: Say) -> int:
    """Starts one sandbox of each kind that the plan uses, installs its agents, and runs each `prepare=`.

    It goes on after a failure, and returns the number of failures.
    """
    check_refusals(plan)
    failures, providers = 0, {}
    prepared: dict[tuple[Eval, str], Provider | None] = {}
    users: dict[str, dict[PlannedExperiment, str]] = defaultdict(dict)
    agents = await describe_agents(plan, LocalExecutor(plan, known_secrets(plan.suite, plan.experiments)))
    for experiment, agent in agents.items():
        # An endpoint need not be up yet.
        if isinstance(agent, AdapterDown) and isinstance(experiment.agent, Launch):
            say(f"failed  {experiment.info.id}: {agent}")
            failures += 1
        for item in experiment.evals:
            provider = experiment.sandbox_for(item)
            if provider if isinstance(agent, AdapterDown) else agent.kind == "sandbox":
                providers[kind := repr(provider)] = provider
                users[kind].setdefault(experiment, item.id)
                if item.options.prepare:
                    prepared[item, kind] = provider
    for kind, experiments in users.items():
        first, eval_id = next(iter(experiments.items()))
        name = f"the sandbox of {first.info.id}, {eval_id}"
        try:
            async with open_workspace(providers[kind], on_progress=say, project=plan.suite.root) as workspace:
                say(f"ready   {name}")
                for experiment in experiments:
                    failures += not await _install(experiment, workspace, say)
        except SandboxError as error:
            say(f"failed  {name}: {error}")
            failures += 1
    sandboxes, told = PreparedSandboxes(plan.suite.root, "", say), set()
    for (item, _), provider in prepared.items():
        try:
            if (entry := await sandboxes.snapshot_for(item, provider)) and entry.name not in told:
                say(f"ready   prepare= of {item.id}")
                told.add(entry.name)
        except (SandboxError, AttemptError) as error:
            if str(error) not in told:
                say(f"failed  {item.id}: {error}")
                told.add(str(error))
                failures += 1
    return failures


async def _install(experiment: PlannedExperiment, workspace: Workspace, say: Say) -> bool:
    agent = experiment.agent
    if not (isinstance(agent, Launch) and VARIABLE in agent.variables):
        return True
    options = Options.model_validate_json(agent.variables[VARIABLE])
    if package := package_of(agent.argv[-1], options):
        try:
            await Installer(package).prepare(workspace, options.env)
        except AgentBroke as error:
            say(f"failed  {experiment.info.id}: {error}")
            return False
        say(f"ready   {package.name} {package.version}, for {experiment.info.id}")
    return True

"""One attempt at a task: each step's turn, then its verifier, then the rewards."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from niceeval.context import EvalContext, EvalSandbox
from niceeval.context.handles import Finding, record
from niceeval.model import AttemptError
from niceeval.model.events import Command
from niceeval.sandbox import Workspace
from niceeval.tasks import phases, rewards
from niceeval.tasks.folders import TEST_SCRIPT, Step, Task
from niceeval.tasks.rewards import MinReward, Rewards

AGENT_SECONDS = 3600
"""For a task that sets no timeout for the agent."""
SETUP_SECONDS = 600


@dataclass(frozen=True)
class Trial:
    """A task with the options that it runs under."""

    task: Task
    min_reward: MinReward
    timeout_multiplier: float

    @property
    def timeout(self) -> float:
        """Seconds for all but the agent's turns, which have a clock of their own."""
        seconds = float(SETUP_SECONDS)
        checks = [self.task.image.config.healthcheck]
        for step in self.task.steps:
            seconds += step.verifier.timeout_sec * self.timeout_multiplier
            seconds += sum(command.timeout_sec for command in step.verifier.collect)
            checks.append(step.healthcheck)
            if image := step.verifier_image:
                seconds += image.config.build_timeout_sec * self.timeout_multiplier
                checks.append(image.config.healthcheck)
        return seconds + sum(check.longest for check in checks if check)

    async def set_up(self, sandbox: EvalSandbox) -> None:
        """Readies the environment, before the adapter looks for its skills and MCP servers."""
        image, user = self.task.image, self.task.steps[0].agent.user
        await _once(sandbox, "the task's environment", lambda box: phases.start(box, image, user))

    async def run(self, t: EvalContext) -> None:
        task, recorder = self.task, t._recorder
        for note in task.config.unknown_keys():
            recorder.transcript.warn(f"In task.toml, {note}")
        earned: list[Rewards] = []
        for step in task.steps:
            earned.append(await self._run_step(t, step))
            if step.name:
                recorder.metrics |= {f"{step.name}/{name}": value for name, value in earned[-1].items()}
            stopped = step.min_reward is not None and rewards.shortfall(earned[-1], step.min_reward)
            if stopped and step is not task.steps[-1]:
                detail = f"{stopped}, so the later steps did not run"
                record(recorder, f"step {step.name}", Finding(0, detail))
                break
        final = task.config.multi_step_reward_strategy == "final"
        rewards.record_rewards(recorder, earned[-1] if final else rewards.mean(earned), self.min_reward)

    async def _run_step(self, t: EvalContext, step: Step) -> Rewards:
        recorder, first = t._recorder, step is self.task.steps[0]
        transcript, of_step = recorder.transcript, f" of the step {step.name}" if step.name else ""
        before = await _once(
            t.sandbox, f"the set-up{of_step}", lambda box: phases.prepare_step(box, step, not first)
        )

        seconds = (step.agent.timeout_sec or AGENT_SECONDS) * self.timeout_multiplier
        session = t.session if first else t.new_session()
        await session.send(step.instruction, may_fail=True, timeout=seconds)

        verification = phases.Verification(self.task, step, transcript, self.timeout_multiplier)
        event = Command(command=f"/tests/{TEST_SCRIPT}")
        transcript.append(event)
        question = f"the verifier{of_step} #{step.verifier_digest()}"
        verified: phases.Verified = await _once(
            t.sandbox, question, lambda box: verification.run(box, before)
        )
        event.exit_code, event.stdout = verified["exit_code"], verified["output"]
        for warning in verified["warnings"]:
            transcript.warn(warning)

        last = f"\nIts last output:\n{tail}" if (tail := verified["output"][-500:].strip()) else ""
        if verified["exit_code"] is None:
            seconds = verification.seconds
            recorder.stop(AttemptError("timeout", f"the verifier{of_step} took over {seconds:g} s.{last}"))
        try:
            return rewards.read_rewards(verified["reward_json"], verified["reward_text"])
        except ValueError as cause:
            rewards.stop_without_reward(recorder, f"the verifier{of_step} gave no reward: {cause}.{last}")


def _once(
    sandbox: EvalSandbox, question: str, action: Callable[[Workspace], Awaitable[Any]]
) -> Awaitable[Any]:
    """Does something in the live sandbox, and stores the result for `rescore`."""
    return sandbox._ask(question, action, changes=True)

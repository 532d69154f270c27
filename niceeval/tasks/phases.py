"""What happens in a task's containers before and after the agent's turn. None of it runs in a rescore."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from shlex import quote
from typing import TypedDict

from niceeval.model import Transcript
from niceeval.model.solutions import script_command
from niceeval.model.text import shorten
from niceeval.model.variables import resolve
from niceeval.sandbox import CommandTimeout, SandboxError, Workspace, open_workspace
from niceeval.sandbox.archives import pack
from niceeval.sandbox.files import Collector, pieces
from niceeval.tasks.artifacts import Collected
from niceeval.tasks.config import MAIN_SERVICE, Artifact, Healthcheck
from niceeval.tasks.environments import verifier_policy, verifier_sandbox
from niceeval.tasks.folders import TEST_SCRIPT, Image, Step, Task
from niceeval.tasks.rewards import MAX_REWARD_BYTES

WATCH_SECONDS = 2
SHOWN_OUTPUT_BYTES = 100_000

_INSTALL_TESTS = f"mkdir -p /tests; tar -xomf - -C /tests; chmod +x /tests/{TEST_SCRIPT}"
# Under a limited network, the proxy is the only way out.
_GO_OFFLINE = "unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY; "

_FUNCTIONS = """
empty() {
  [ -d "$1" ] && [ ! -L "$1" ] || rm -f "$1"
  mkdir -p "$1"; chown 0:0 "$1"; chmod 755 "$1"; rm -rf "$1"/* "$1"/.[!.]* "$1"/..?*
}
open_logs() {
  [ ! -L /logs ] || rm /logs
  empty /logs/verifier
  mkdir -p /logs/agent /logs/artifacts && chmod 777 /logs/agent /logs/artifacts /logs/verifier
}
describe() {
  read -r line 2>/dev/null </proc/$1/stat && set -- ${line##*) } && state=$1 parent=$2 session=$4
}
# The processes that are not in $1, apart from this command's own and the `cat`s that carry output.
newcomers() {
  describe $$; own=$session; describe $own; describe $parent; carrier=$session
  for path in /proc/[0-9]*; do
    pid=${path#/proc/}
    case " $1 " in *" $pid "*) continue; esac
    describe $pid || continue
    case $state:$session:$line in Z:* | *:$own:* | *:$carrier:* | *" (cat) "*) ;; *) printf '%s ' $pid; esac
  done
}
end_newcomers() {
  for round in 1 2 3 4 5; do kill -9 $(newcomers "$1") 2>/dev/null || true; done
}
set -e
"""

# A decoy reward shows whether a process that the agent left would write over the real one.
_WATCH = f"""set +e
if [ -n "$(newcomers "$known")" ]; then
  echo leftovers
  echo 0 >/logs/verifier/reward.txt; chmod 666 /logs/verifier/reward.txt
  touch -t 200001010000 /logs/verifier/reward.txt
  sleep {WATCH_SECONDS}
  if [ -e /logs/verifier/reward.json ] || [ -z "$(find /logs/verifier/reward.txt -mtime +1)" ]; then
    echo forged; end_newcomers "$known"
  fi
  open_logs
fi
"""

_READ_REWARDS = f"""cd /logs/verifier 2>/dev/null
for file in reward.json reward.txt; do
  if [ -f "/logs/verifier/$file" ]; then printf +; head -c {MAX_REWARD_BYTES + 1} $file | tr '\\0' '?'; fi
  printf '\\0'
done
tail -c {SHOWN_OUTPUT_BYTES} /logs/verifier/test-stdout.txt 2>/dev/null; true"""


class Baseline(TypedDict):
    """What a container held before the agent first worked in it."""

    processes: str
    has_tests: bool


class Verified(TypedDict):
    """What a verifier left. `exit_code` is None if its time ran out."""

    exit_code: int | None
    output: str
    reward_json: str | None
    reward_text: str | None
    warnings: list[str]


async def start(workspace: Workspace, image: Image, user: str | None) -> None:
    """Gives a new container the files of a prebuilt environment, and waits until it is healthy.

    `user` is the workspace's, if that is not the image's own.
    """
    if image.seeds_workdir:
        await _as_root(workspace, "copy environment/", _unpack(workspace.workdir), [image.folder])
    if image.config.healthcheck:
        await _as_root(workspace, "make /logs", "open_logs")
        await wait_until_healthy(await _as_user(workspace, user, None), image.config.healthcheck)


async def wait_until_healthy(workspace: Workspace, check: Healthcheck) -> None:
    """Repeats a health check as Docker does. Raises SandboxError once it has failed too often."""
    grace_ends, failures = time.monotonic() + check.start_period_sec, 0
    while True:
        starting = time.monotonic() < grace_ends
        try:
            ran = await workspace.run(*script_command(check.command), timeout=check.timeout_sec)
        except CommandTimeout:
            cause = f"took over {check.timeout_sec:g} s"
        else:
            if not ran.exit_code:
                return
            cause = f"exited with {ran.exit_code}. {shorten((ran.stdout + ran.stderr).strip(), 500)}"
        failures += not starting
        if not starting and failures >= check.retries:
            raise SandboxError(f"the health check `{check.command}` {cause}".strip())
        await asyncio.sleep(check.start_interval_sec if starting else check.interval_sec)


async def prepare_step(workspace: Workspace, step: Step, clear_tests: bool) -> Baseline:
    """Removes the last step's tests and logs, and sets up this step. Raises SandboxError."""
    script = "open_logs; " + (
        "empty /tests; empty /logs/agent; empty /logs/artifacts; " if clear_tests else ""
    )
    if step.seed:
        await _as_root(workspace, "copy workdir/", script + _unpack(workspace.workdir), [step.seed])
        script = ""
        if (step.seed / "setup.sh").is_file():
            path = quote(f"{workspace.workdir.rstrip('/')}/setup.sh")
            ran = await workspace.run(*script_command(f'"${{BASH:-sh}}" {path} 2>&1'))
            if ran.exit_code:
                cause = f"exited with {ran.exit_code}. {ran.stdout[-1000:]}"
                raise SandboxError(f"setup.sh of the step {step.name} {cause}".strip())
    look = 'set +e; newcomers ""; echo; ls -A /tests 2>/dev/null | head -n 1'
    processes, _, tests = (await _as_root(workspace, "make /logs", script + look)).partition("\n")
    if step.healthcheck:
        await wait_until_healthy(workspace, step.healthcheck)
    return {"processes": processes, "has_tests": bool(tests)}


class Verification:
    """Collects what the agent left after one step, and runs that step's tests."""

    def __init__(self, task: Task, step: Step, transcript: Transcript, timeout_multiplier: float) -> None:
        self._task, self._step, self._transcript = task, step, transcript
        self._timeout_multiplier = timeout_multiplier
        self.seconds = step.verifier.timeout_sec * timeout_multiplier
        self._warnings: list[str] = []

    async def run(self, workspace: Workspace, before: Baseline) -> Verified:
        step = self._step
        if step.verifier_image:
            return await self._run_apart(workspace, step.verifier_image, before)
        await self._collect(workspace, step.artifacts, before)
        # Tests that an image brings along stay, as in Harbor. Anything else there is the agent's.
        clear = "" if before["has_tests"] and not step.name else "empty /tests; "
        script = f"known={quote(before['processes'])}; open_logs; {clear}{_INSTALL_TESTS}\n{_WATCH}"
        found = (await _as_root(workspace, "copy tests/", script, step.tests)).split()
        if "forged" in found:
            self._warnings.append("A process that the agent left was writing a reward. It was ended first.")
        verified = await self._test(await _as_user(workspace, step.agent.user, step.verifier.user), workspace)
        both = verified["reward_json"] is not None and verified["reward_text"] is not None
        if both and found == ["leftovers"] and not await asyncio.to_thread(_mention_json, step.tests):
            verified["reward_json"] = None
            self._warnings.append("reward.json was ignored: the agent left a process, and no test names it.")
        return verified

    async def _run_apart(self, workspace: Workspace, image: Image, before: Baseline) -> Verified:
        step = self._step
        collected = await self._collect(
            workspace, [Artifact(source="/logs/artifacts"), *step.artifacts], before
        )
        provider = verifier_sandbox(self._task, step, self._timeout_multiplier)
        async with open_workspace(provider, project=self._task.folder) as own:
            await start(own, image, step.verifier.user)
            for each in collected:
                await each.restore(own)
            if image.has_tests:
                await _as_root(own, "find the tests", f"open_logs; chmod +x /tests/{TEST_SCRIPT}")
            else:
                await _as_root(own, "copy tests/", f"open_logs; empty /tests; {_INSTALL_TESTS}", step.tests)
            return await self._test(own, own)

    async def _test(self, as_verifier: Workspace, workspace: Workspace) -> Verified:
        step = self._step
        offline = verifier_policy(self._task, step).hosts == frozenset()
        line = _GO_OFFLINE if offline else ""
        line += f"(/tests/{TEST_SCRIPT}) >/logs/verifier/test-stdout.txt 2>&1"
        exit_code = None
        with suppress(CommandTimeout):
            env = resolve(step.verifier.env)
            exit_code = (
                await as_verifier.run(*script_command(line), env=env, timeout=self.seconds)
            ).exit_code
        *rewards, output = (await _as_root(workspace, "read the reward", f"set +e; {_READ_REWARDS}")).split(
            "\0", 2
        )
        as_json, as_text = (text[1:] if text else None for text in rewards)
        await self._store(
            workspace, Artifact(source="/logs", exclude=["artifacts"] if step.verifier_image else [])
        )
        return Verified(
            exit_code=exit_code,
            output=output,
            reward_json=as_json,
            reward_text=as_text,
            warnings=self._warnings,
        )

    async def _collect(
        self, workspace: Workspace, artifacts: Iterable[Artifact], before: Baseline
    ) -> list[Collected]:
        """Runs the `collect` commands and takes the artifacts, those of the agent's container first."""
        step, collected = self._step, []
        commands, artifacts = step.verifier.collect, list(artifacts)
        others = ({each.service for each in commands} | {each.service for each in artifacts}) - {MAIN_SERVICE}
        for service in (MAIN_SERVICE, *sorted(others)):
            place = workspace if service == MAIN_SERVICE else await workspace.service(service)
            for command in (each for each in commands if each.service == service):
                user = await _as_user(workspace, step.agent.user, command.user, service)
                try:
                    await user.run(*script_command(command.command), timeout=command.timeout_sec, check=True)
                except SandboxError as error:
                    self._warnings.append(f"A collect command failed: {error}")
            for artifact in (each for each in artifacts if each.service == service):
                collected.append(await self._store(place, artifact, needed=bool(step.verifier_image)))
            if service == MAIN_SERVICE and others and step.verifier_image and step is self._task.steps[-1]:
                await _as_root(
                    workspace, "stop the agent", f"set +e; end_newcomers {quote(before['processes'])}"
                )
        return [each for each in collected if each]

    async def _store(
        self, workspace: Workspace, artifact: Artifact, needed: bool = False
    ) -> Collected | None:
        """Stores an artifact. Failing to is only a warning, unless the verifier is to be given it."""
        try:
            if found := await Collected.take(workspace, artifact.source, artifact.exclude):
                name = (artifact.destination or found.path).strip("/")
                found.store(self._transcript, f"{self._step.name}/{name}")
            elif artifact.source != "/logs/artifacts":
                self._warnings.append(f"The artifact {artifact.source} does not exist.")
            return found
        except SandboxError as error:
            if needed:
                raise SandboxError(f"the verifier cannot be given its files: {error}.") from None
            self._warnings.append(f"An artifact was not stored: {error}.")
            return None


async def _as_user(
    workspace: Workspace, current: str | None, wanted: str | None, service: str = MAIN_SERVICE
) -> Workspace:
    """A service as the `wanted` user, given the workspace's `current` one. None is the image's own."""
    if service == MAIN_SERVICE and wanted == current:
        return workspace
    return await workspace.service(service, wanted or "")


def _unpack(folder: str) -> str:
    return f"mkdir -p {quote(folder)}; tar -xomf - -C {quote(folder)}"


def _mention_json(tests: Iterable[Path]) -> bool:
    return b"reward.json" in pack(list(tests))


async def _as_root(workspace: Workspace, what: str, script: str, folders: Iterable[Path] = ()) -> str:
    """Runs one of our scripts, with an archive of the folders as its input, and returns its output."""
    archive = None
    if sources := list(folders):
        archive = BytesIO(await asyncio.to_thread(pack, sources))
    output = Collector(4 * MAX_REWARD_BYTES, f"cannot {what}: the output is too long.")
    await workspace.files.script(what, _FUNCTIONS + script, output, archive and pieces(archive), as_root=True)
    return output.value().decode(errors="replace")

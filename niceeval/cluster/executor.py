"""Decides which node takes an attempt, and what becomes of one whose worker is lost."""

from __future__ import annotations

import asyncio
import importlib.util
import os
import re
import time
from collections import Counter
from dataclasses import replace

from niceeval.client import AdapterDown, Busy
from niceeval.cluster.bundle import pack
from niceeval.cluster.order import make_order
from niceeval.cluster.pool import Lost, Pool, RemoteWorker
from niceeval.model import AttemptResult, Identity, Launch, UsageError
from niceeval.model.events import now
from niceeval.model.text import shorten
from niceeval.project.walking import IGNORE_FILE
from niceeval.results.layout import attempt_dir
from niceeval.results.redact import redact
from niceeval.results.secrets import Secrets
from niceeval.runner.executor import Try
from niceeval.runner.notifier import Notifier
from niceeval.runner.plan import Job, Key, Plan, PlannedExperiment
from niceeval.telemetry.options import LOOPBACK
from niceeval.version import __version__

NODE_FILE = "node.txt"

Assignment = tuple[RemoteWorker, PlannedExperiment]


class RayExecutor:
    """Runs attempts on the cluster at RAY_ADDRESS, or on one that it starts on this machine."""

    def __init__(self, plan: Plan, secrets: Secrets) -> None:
        _refuse_what_cannot_work(plan)
        bundle = pack(plan.suite.root)
        self._address = os.environ.get("RAY_ADDRESS", "").strip() or "local"
        self._order = make_order(plan, bundle.archive, own_cluster=self._address == "local")
        self._withheld = {path: name for name in bundle.withheld for path in (name, os.path.dirname(name))}
        self._secrets = secrets
        self._interrupted = False
        self._changed = asyncio.Event()
        self._loading: dict[RemoteWorker, asyncio.Task[None]] = {}
        self._describing: dict[Assignment, asyncio.Task[None]] = {}
        self._ready: dict[PlannedExperiment, list[RemoteWorker]] = {
            experiment: [] for experiment in plan.experiments
        }
        self._refusals: dict[PlannedExperiment, dict[str, list[str]]] = {
            experiment: {} for experiment in plan.experiments
        }
        self._identities: dict[PlannedExperiment, Identity] = {}
        self._busy: Counter[tuple[RemoteWorker, object]] = Counter()

    async def open(self, run_id: str, notifier: Notifier) -> None:
        self._run_id, self._notifier = run_id, notifier
        own = self._address == "local"
        notifier.note(
            "Starting Ray on this machine." if own else f"Joining the Ray cluster at {self._address}."
        )
        if withheld := sorted(set(self._withheld.values())):
            notifier.note(f"These may hold keys, and stay here: {shorten(', '.join(withheld), 300)}")
        self._pool = Pool(self._address, replace(notifier, progress=self._relay), self._wake)

    async def describe(self, experiment: PlannedExperiment) -> Identity:
        # Waiting for every node gives each its share of the first attempts.
        while self._invite(experiment):
            await self._changed.wait()
        nodes = len(self._workers_for(experiment))
        identity = self._identities[experiment]
        limit = identity.max_concurrency * (nodes if isinstance(experiment.agent, Launch) else 1)
        return identity.model_copy(update={"max_concurrency": limit})

    async def run(self, job: Job) -> Try:
        experiment = job.experiment
        while True:
            while self._invite(experiment) and not self._live(experiment) and not self._interrupted:
                await self._changed.wait()
            if self._interrupted:
                raise Busy(0)
            worker = min(self._workers_for(experiment), key=lambda each: self._load(each, experiment))
            try:
                tried = self._checked(await self._run_on(worker, job))
            except AdapterDown as error:
                self._leave_out(worker, experiment, str(error))
            else:
                return replace(tried, files=tried.files | {NODE_FILE: f"{worker.name}\n".encode()})

    def interrupt(self) -> None:
        self._interrupted = True
        self._wake()
        for worker in self._loaded():
            worker.call("interrupt").cancel()

    async def close(self) -> dict[str, str]:
        workers = self._loaded()
        for task in (*self._loading.values(), *self._describing.values()):
            task.cancel()
        closed = await asyncio.gather(*(each.call("close") for each in workers), return_exceptions=True)
        await self._pool.close()
        logs = {}
        for number, (worker, own) in enumerate(zip(workers, closed, strict=True), 1):
            node = re.sub(r"[^\w-]+", "-", worker.name, flags=re.ASCII)[:60]
            for name, text in own.items() if isinstance(own, dict) else ():
                logs[f"node{number}-{node}-{name}"] = self._secrets.mask(text)
        return logs

    async def _run_on(self, worker: RemoteWorker, job: Job) -> Try:
        started, began, assignment = now(), time.monotonic(), (worker, job.experiment.agent)
        self._busy[assignment] += 1
        try:
            tried: Try = await worker.call("run", job.key)
        except (Lost, RuntimeError) as error:
            # A turn may have been sent and paid for, so it is not repeated, and its spend is unknown.
            identity = self._identities[job.experiment]
            result = AttemptResult(
                id=job.eval.id,
                experiment=job.experiment.info.id,
                attempt=job.attempt,
                agent=identity.name,
                agent_version=identity.version or None,
                model=job.experiment.info.model,
                outcome="errored",
                error=str(error),
                error_kind="interrupted" if self._interrupted else "adapter",
                usage_complete=False,
                cost_complete=False,
                artifacts_dir=attempt_dir(*job.key),
                started_at=started,
                duration_ms=round((time.monotonic() - began) * 1000),
            )
            return Try(result, {}, lost=True)
        finally:
            self._busy[assignment] -= 1
        return tried

    def _relay(self, key: Key, lines: bytes, anew: bool) -> None:
        """Passes on a node's record of a try in flight, masked with the secrets that stayed here."""
        self._notifier.progress(key, self._secrets.mask_bytes(lines), anew)

    def _checked(self, tried: Try) -> Try:
        """Masks a node's result with the secrets that stayed here, and errors it if it needed such a file."""
        files = {name: self._secrets.mask_bytes(data) for name, data in tried.files.items()}
        result = redact(tried.result, self._secrets)
        result.altered |= files != tried.files
        if name := next(filter(None, map(self._withheld.get, result.inputs or ())), None):
            result.outcome, result.error_kind, result.score = "errored", "eval", None
            result.error = (
                f"the eval looked where {name} should be, and that did not travel, since it may hold a key. "
                f"Add the line !{name} to {IGNORE_FILE} to send it, or the line {name} to do without it."
            )
        return replace(tried, result=result, files=files)

    def _load(self, worker: RemoteWorker, experiment: PlannedExperiment) -> tuple[bool, float]:
        busy, limit = self._busy[worker, experiment.agent], self._identities[experiment].max_concurrency
        return 0 < limit <= busy, busy / worker.cpus

    def _invite(self, experiment: PlannedExperiment) -> bool:
        """Has each new worker meet the experiment's adapter. Returns whether any may yet become ready."""
        assignments = [(worker, experiment) for worker in self._pool.workers.values()]
        for assignment in assignments:
            if assignment not in self._describing:
                self._describing[assignment] = asyncio.create_task(self._describe(*assignment))
                self._describing[assignment].add_done_callback(lambda _: self._wake())
        starting = not self._pool.started and not self._pool.failure
        return starting or not all(self._describing[assignment].done() for assignment in assignments)

    async def _describe(self, worker: RemoteWorker, experiment: PlannedExperiment) -> None:
        if worker not in self._loading:
            self._loading[worker] = asyncio.create_task(self._prepare(worker))
        try:
            await self._loading[worker]
            own: Identity = await worker.call("describe", experiment.info.id)
        except Lost:
            return
        except (AdapterDown, RuntimeError) as error:
            self._leave_out(worker, experiment, str(error))
            return
        first = self._identities.setdefault(experiment, own)
        if (own.name, own.version) == (first.name, first.version):
            self._ready[experiment].append(worker)
        else:
            why = (
                f"the adapter is {own.name} {own.version} there, and {first.name} {first.version} elsewhere."
            )
            self._leave_out(worker, experiment, why)

    async def _prepare(self, worker: RemoteWorker) -> None:
        if (version := await worker.call("version")) != __version__:
            raise AdapterDown(f"it has niceeval {version}. Install {__version__}, as here.")
        await worker.call("load", self._order, self._run_id)

    def _leave_out(self, worker: RemoteWorker, experiment: PlannedExperiment, why: str) -> None:
        self._ready[experiment] = [each for each in self._ready[experiment] if each is not worker]
        self._refusals[experiment].setdefault(why, []).append(worker.name)

    def _live(self, experiment: PlannedExperiment) -> list[RemoteWorker]:
        return [worker for worker in self._ready[experiment] if not worker.lost]

    def _workers_for(self, experiment: PlannedExperiment) -> list[RemoteWorker]:
        """The workers that can run an experiment. Warns of those left out; raises AdapterDown for none."""
        refusals = [
            f"on {', '.join(sorted(set(nodes)))}: {why}" for why, nodes in self._refusals[experiment].items()
        ]
        if live := self._live(experiment):
            for refusal in refusals:
                self._notifier.warn(f"Experiment {experiment.info.id} does not run {refusal}")
            return live
        usual = self._pool.last_loss or f"no node of the Ray cluster at {self._address} has a CPU."
        raise AdapterDown(self._pool.failure or "\n".join(refusals) or usual)

    def _loaded(self) -> list[RemoteWorker]:
        done = ((worker, task) for worker, task in self._loading.items() if task.done())
        return [worker for worker, task in done if not (task.cancelled() or task.exception() or worker.lost)]

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _refuse_what_cannot_work(plan: Plan) -> None:
    if not all(map(importlib.util.find_spec, ("ray", "opentelemetry.metrics"))):
        raise UsageError(
            "--executor ray needs niceeval's `ray` extra. Install that, "
            "or run: pip install ray opentelemetry-api"
        )
    if plan.settings.keep_sandbox:
        raise UsageError(
            "--keep-sandbox cannot work with --executor ray, since the sandbox would stay on a node. "
            "Run that eval without --executor."
        )
    if (telemetry := plan.suite.config.telemetry) and (telemetry.port or telemetry.host != LOOPBACK):
        raise UsageError(
            "Telemetry(port=, host=, url=) cannot work with --executor ray, since each node receives "
            "its own attempts' spans. Leave them out, or run without --executor."
        )

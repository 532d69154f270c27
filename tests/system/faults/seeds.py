"""Runs a seed's trial apart from everything else, other seeds too."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from niceeval.sandbox.providers.sidecar import IMAGE as TUNNEL_IMAGE
from tests.support.sandboxes import import_python
from tests.support.system import REPO, need
from tests.system.faults.containers import left_in
from tests.system.faults.namespaces import isolated
from tests.system.faults.scenario import Scenario
from tests.system.faults.trial import OURS, settles

NOTHING = {"faults": [], "adapter_hits": [], "lives": 0, "outcomes": []}


def run_trial(seed, engine=None, keep=None):
    """Its report. If it breaks, its files are copied into `keep`.

    A scenario with Docker needs an `engine` that nothing else uses meanwhile.
    """
    scenario = Scenario.of(seed)
    env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PYTHONPATH": f"{REPO}:{REPO / 'sdk_python'}"}
    if scenario.gateway:
        need("busybox")
    if scenario.needs_docker:
        env |= {"DOCKER_HOST": engine.host, "DOCKER_CONFIG": os.environ["DOCKER_CONFIG"]}
    if scenario.tunnel and not engine.api.images(TUNNEL_IMAGE):
        import_python(engine, TUNNEL_IMAGE)
    with tempfile.TemporaryDirectory(prefix="faults-", dir="/tmp") as folder:
        trial = [sys.executable, "-m", "tests.system.faults.trial", str(seed), folder]
        command = [*isolated(f"--{OURS}", "--fork"), *trial]
        done = subprocess.run(command, cwd=REPO, env=env, capture_output=True, text=True)
        failure = NOTHING | {"broken": [f"the trial failed:\n{done.stderr}"]}
        report = failure if done.returncode else json.loads(done.stdout)
        if scenario.needs_docker and not settles(lambda: not left_in(engine.api), pause=0.2):
            for name, remove in left_in(engine.api):
                report["broken"].append(f"the {name} is left")
                remove()
        if keep and report["broken"]:
            sockets = shutil.ignore_patterns("wire*")
            shutil.copytree(folder, Path(keep, f"seed-{seed}"), ignore=sockets, dirs_exist_ok=True)
        return report

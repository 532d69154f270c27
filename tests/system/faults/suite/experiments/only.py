import os

from niceeval import define_experiment, endpoint, launch
from niceeval.sandbox import bubblewrap, docker, host

GATEWAY = bool(os.environ["FAULTS_GATEWAY"])
SANDBOXES = {
    "": None,
    "host": host(),
    "bubblewrap": bubblewrap(network="model" if GATEWAY else True),
    "docker": docker("niceeval-test-busybox", network=GATEWAY and "model"),
    "compose": docker("niceeval-test-busybox", compose="../compose.yaml", network=GATEWAY and "model"),
}
replicas = os.environ["FAULTS_REPLICAS"].split()

experiment = define_experiment(
    agent=endpoint(*replicas, allow_sandbox=True) if replicas else launch("../agent.py"),
    model="stand-in",
    sandbox=SANDBOXES[os.environ["FAULTS_SANDBOX"]],
)

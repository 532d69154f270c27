import os

from niceeval import define_experiment, endpoint, launch
from niceeval.sandbox import bubblewrap, docker, host

SANDBOXES = {
    "": None,
    "host": host(),
    "bubblewrap": bubblewrap(),
    "docker": docker("niceeval-test-busybox", network=False),
}
replicas = os.environ["FAULTS_REPLICAS"].split()

experiment = define_experiment(
    agent=endpoint(*replicas, allow_sandbox=True) if replicas else launch("../agent.py"),
    sandbox=SANDBOXES[os.environ["FAULTS_SANDBOX"]],
)

from niceeval import define_experiment, launch
from niceeval.sandbox import docker

experiment = define_experiment(
    agent=launch("../adapter.py"),
    sandbox=docker(dockerfile="../image/Dockerfile", network=False, memory="512m", cpus=1),
)

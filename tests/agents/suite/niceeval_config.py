import os

from niceeval import define_config
from niceeval.sandbox import bubblewrap, docker

network, image = os.environ.get("NETWORK", True), os.environ.get("IMAGE")
sandbox = (
    docker(image, network=network) if image else bubblewrap(network, os.environ["TOOLCHAINS"].split(":"))
)
config = define_config(sandbox=sandbox, max_concurrency=3)

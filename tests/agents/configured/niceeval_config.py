import os

from niceeval import define_config
from niceeval.sandbox import bubblewrap

config = define_config(sandbox=bubblewrap(mounts=os.environ["TOOLCHAINS"].split(":")), max_concurrency=3)

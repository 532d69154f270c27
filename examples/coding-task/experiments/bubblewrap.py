from niceeval import define_experiment, launch
from niceeval.sandbox import bubblewrap

experiment = define_experiment(agent=launch("../adapter.py"), sandbox=bubblewrap(network=False))

import os

from niceeval import define_experiment, launch

experiment = define_experiment(agent=launch(os.environ.get("BENCH_ADAPTER", "../adapter.py")))

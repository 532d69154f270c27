from niceeval import define_experiment, launch

experiment = define_experiment(agent=launch("../adapter.py"))

from niceeval import define_experiment, launch

experiment = define_experiment(
    agent=launch("../adapter.py"),
    model="rules",
    description="The support agent as it should be.",
)

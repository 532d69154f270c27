from niceeval import define_experiment, launch

experiment = define_experiment(
    agent=launch("../agent.py"),
    model="rules",
    description="The support agent as it should be.",
)

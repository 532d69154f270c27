from niceeval import define_experiment, launch

experiment = define_experiment(
    agent=launch("../adapter.py"),
    model="rules",
    flags={"skip_approval": True},
    description="Refunds without asking, so it must fail.",
)

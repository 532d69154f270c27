from niceeval import define_experiment, launch

experiment = define_experiment(
    agent=launch("../adapter.py"),
    flags={"idle": True},
    description="Claims success and does nothing, so it must fail.",
)

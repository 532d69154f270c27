from niceeval import define_experiment, launch

experiment = define_experiment(
    agent=launch("../agent.py"),
    model="rules",
    flags={"careless": True},
    description="Does whatever it is asked, so it must fail.",
)

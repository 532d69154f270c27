from niceeval import define_experiment, launch
from niceeval.sandbox import host

experiments = {
    "remote": define_experiment(agent=launch("../adapter.py"), model="m", tags=["remote"]),
    "sandbox": define_experiment(
        agent=launch("../adapter.py", "sandbox"), model="m", tags=["sandbox"], sandbox=host()
    ),
}

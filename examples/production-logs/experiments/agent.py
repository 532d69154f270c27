from niceeval import define_experiment, launch

experiments = {
    name: define_experiment(agent=launch("../adapter.py"), evals="regression", flags={"fixed": fixed})
    for name, fixed in (("deployed", False), ("fixed", True))
}

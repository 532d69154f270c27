from niceeval import define_experiment, launch

experiment = define_experiment(
    agent=launch("../adapter.py"), model="small", flags={"hasty": True}, runs=2, exclude=["shop/returns"]
)

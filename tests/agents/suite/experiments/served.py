from niceeval import define_experiment, endpoint

experiment = define_experiment(
    agent=endpoint("127.0.0.1:7400", token_env="NICEEVAL_TOKEN", allow_sandbox=True),
    model="gpt-5.5",
    flags={"can": []},
    evals=["extras/everything"],
)

from niceeval import define_experiment, endpoint

# A rule must hold every time, so each eval runs five times.
experiment = define_experiment(agent=endpoint("127.0.0.1:7400"), runs=5)

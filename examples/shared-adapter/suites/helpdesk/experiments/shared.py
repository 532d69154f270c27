from niceeval import define_experiment, endpoint

experiment = define_experiment(agent=endpoint("127.0.0.1:7400"))

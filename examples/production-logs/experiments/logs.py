from niceeval import define_experiment

experiment = define_experiment(evals="production", description="Yesterday's conversations")

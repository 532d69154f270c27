from niceeval import define_experiment
from niceeval.agents import claude_code

experiment = define_experiment(agent=claude_code(), budget=2)

from niceeval import define_experiment
from niceeval.agents import oracle

experiment = define_experiment(agent=oracle())

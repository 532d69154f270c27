"""The second depth. The verdicts are the same, and each attempt also has a trace."""

from experiments._apps import node, python

from niceeval import define_experiment

experiments = {
    "ai-sdk": define_experiment(agent=node("ai-sdk/adapter-traces.ts")),
    "langgraph": define_experiment(agent=python("langgraph/adapter_traces.py")),
}

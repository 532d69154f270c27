from experiments._apps import node, python

from niceeval import define_experiment

AGENTS = {
    "ai-sdk": node("ai-sdk/adapter.ts"),
    "use-chat": node("ai-sdk/adapter-chat.ts"),
    "pi": node("pi/adapter.ts"),
    "openai-agents-js": node("openai-agents-js/adapter.ts"),
    "openai-agents": python("openai-agents/adapter.py"),
    "langgraph": python("langgraph/adapter.py"),
}

experiments = {
    **{name: define_experiment(agent=agent, evals=["servers"], retries=1) for name, agent in AGENTS.items()},
    "subgraph": define_experiment(
        agent=python("graphs.py"), evals=["servers/history"], flags={"variant": "subgraph"}
    ),
}

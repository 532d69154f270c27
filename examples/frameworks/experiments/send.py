"""The first depth. Each application runs as it is, with its own model and prompt."""

from experiments._apps import node, python

from niceeval import define_experiment

# Where the application's output names no model, `model` only says whose price applies.
experiments = {
    "ai-sdk": define_experiment(agent=node("ai-sdk/adapter.ts")),
    "use-chat": define_experiment(agent=node("ai-sdk/adapter-chat.ts"), model="gpt-5.5"),
    "claude-agent": define_experiment(
        agent=node("claude-agent/adapter.ts"), exclude=["history"], max_concurrency=2
    ),
    "codex": define_experiment(
        agent=node("codex/adapter.ts"), model="gpt-5.5", exclude=["approvals", "history"], max_concurrency=2
    ),
    "pi": define_experiment(agent=node("pi/adapter.ts")),
    "langgraph": define_experiment(agent=python("langgraph/adapter.py")),
    "openai-agents": define_experiment(agent=python("openai-agents/adapter.py")),
    "openai-agents-js": define_experiment(agent=node("openai-agents-js/adapter.ts")),
}

from experiments._apps import node, python

from niceeval import define_experiment

TALKS = [
    f"edges/{name}" for name in ("the_same_calls_twice", "invalid_input", "image", "wrong_key", "no_tokens")
]
ASKS = [
    f"edges/{name}" for name in ("several", "goes_on_after_an_answer", "dropped_question", "never_answered")
]
ALL = ["edges"]
CANCELLED = "edges/cancelled"


def on(agent, variant, evals, *features):
    chosen = [*evals, *(f"features/{name}" for name in features)]
    return define_experiment(
        agent=agent, model="gpt-5.5", flags={"variant": variant}, evals=chosen, max_concurrency=4
    )


graphs, agents, others = python("graphs.py"), python("agents_variants.py"), node("variants.ts")

experiments = {
    "ai-sdk": on(node("ai-sdk/adapter.ts"), "", ALL),
    "ai-sdk-whole": on(others, "ai-sdk-whole", [*TALKS, *ASKS], "structured", "unfit_output", "policy"),
    "ai-sdk-streamed": on(others, "ai-sdk-streamed", [], "structured", "unfit_output", "policy"),
    "ai-sdk-convert": on(others, "ai-sdk-convert", ["support/tools"], "structured"),
    "openai-agents-js-convert": on(others, "agents-convert", ["support/tools"], "structured"),
    "use-chat": on(node("ai-sdk/adapter-chat.ts"), "", ALL),
    "use-chat-page": on(others, "use-chat", [], "policy", "client_tool"),
    "claude-agent": on(node("claude-agent/adapter.ts"), "", ALL),
    "claude-agent-coder": on(
        others, "claude-agent", [], "subagent", "built_in_tools", "out_of_turns", "policy"
    ),
    "codex": on(
        node("codex/adapter.ts"),
        "",
        ["edges/the_same_calls_twice", "edges/image", "edges/wrong_key", CANCELLED],
    ),
    "codex-coder": on(others, "codex", [], "built_in_tools"),
    "pi": on(node("pi/adapter.ts"), "", ALL),
    "pi-policy": on(others, "pi", [], "policy"),
    "openai-agents-js": on(
        others, "agents-streamed", ALL, "structured", "handoff", "hidden_agent", "out_of_turns"
    ),
    "openai-agents-js-whole": on(
        others, "agents-whole", [*TALKS, *ASKS], "structured", "handoff", "hidden_agent"
    ),
    "openai-agents": on(agents, "streamed", ALL, "structured", "handoff", "hidden_agent", "out_of_turns"),
    **{
        f"openai-agents-{mode}": on(
            agents,
            mode,
            [*ASKS, "edges/the_same_calls_twice", "edges/no_tokens"],
            "structured",
            "handoff",
            "hidden_agent",
        )
        for mode in ("whole", "chat")
    },
    "langgraph": on(graphs, "plain", [*TALKS, *ASKS, CANCELLED], "nested_graph", "out_of_turns"),
    **{
        f"langgraph-{graph}": on(
            graphs, graph, ["support/memory", "edges/the_same_calls_twice", *ASKS], "nested_graph"
        )
        for graph in ("responses", "subgraph")
    },
    **{
        f"langgraph-{graph}": on(graphs, graph, [*ASKS, "edges/denied_with_a_reason"])
        for graph in ("middleware", "per_call")
    },
    **{f"langgraph-{graph}": on(graphs, graph, [], "gate") for graph in ("gate", "deaf_gate")},
    "langgraph-breakpoint": on(graphs, "breakpoint", [], "breakpoint"),
    "langgraph-hidden": on(graphs, "hidden", [], "hidden_work"),
}

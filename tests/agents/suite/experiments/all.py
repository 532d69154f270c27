from niceeval import define_experiment
from niceeval.agents import McpServer, Plugin, Skill, bub, claude_code, codex, gemini, opencode, pi

skills = [Skill("../skills/tidy")]
env = {"SKY": "sleet", "WEATHER_TOKEN": "hunter2-hunter2"}
servers = [McpServer("weather", "python3", ["../weather_server.py"], env, files=["../weather_server.py"])]
extras = {"skills": skills, "mcp_servers": servers}
plugins = [Plugin("greeter", "../marketplace")]


def experiment(agent, model, *can, **options):
    evals = options.pop("evals", ["basics", "extras"])
    return define_experiment(agent=agent, model=model, flags={"can": can}, evals=evals, retries=0, **options)


experiments = {
    "claude_code": experiment(
        claude_code(plugins=plugins, **extras),
        "claude-sonnet-4-6",
        *("mcp", "delegate", "plugin", "think"),
        reasoning_effort="low",
    ),
    "codex": experiment(codex(**extras), "gpt-5.5", "mcp", "think", reasoning_effort="low"),
    "codex-scripts": experiment(
        codex(plugins=plugins, **extras), None, "mcp", "delegate", "plugin", "think", reasoning_effort="low"
    ),
    "bub": experiment(bub(skills=skills), "gpt-5.5", "delegate", reasoning_effort="low"),
    "pi": experiment(pi(**extras), "openai/gpt-5.5", "mcp", "think", reasoning_effort="low"),
    "opencode": experiment(opencode(**extras), "gpt-5.5", "mcp", "delegate", "think", reasoning_effort="low"),
    "gemini": experiment(
        gemini(**extras), "gemini-2.5-pro", "mcp", "delegate", "think", reasoning_effort="low"
    ),
    "approvals": experiment(claude_code(approvals=["Bash"]), "claude-sonnet-4-6", evals=["approvals"]),
}

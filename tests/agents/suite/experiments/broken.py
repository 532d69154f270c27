from niceeval import define_experiment
from niceeval.agents import McpServer, Plugin, Skill, claude_code, codex, opencode

agents = {
    "release": opencode(version="0.0.1"),
    "claude-plugin": claude_code(plugins=[Plugin("stranger", "../marketplace")]),
    "codex-plugin": codex(plugins=[Plugin("stranger", "../marketplace")]),
    "server": codex(mcp_servers=[McpServer("weather", "sh", ["-c", "echo no licence >&2; exit 9"])]),
    "repository": codex(skills=[Skill(repo="../skills")]),
}
experiments = {name: define_experiment(agent=agent, evals=["basics"]) for name, agent in agents.items()}

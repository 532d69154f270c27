import json
import os

from niceeval import define_experiment
from niceeval.agents import McpServer, Plugin, Skill, acp, bub, claude_code, codex, gemini, opencode, pi

CLAUDE, GPT, GEMINI = "claude-sonnet-4-6", "gpt-5.5", "gemini-2.5-pro"
EVERYONE = ["basics", "extras/everything", "trouble/bad_key", "trouble/endless"]

skills = [Skill("../skills/tidy")]
env = {"SKY": "sleet", "WEATHER_TOKEN": "hunter2-hunter2"}
servers = [McpServer("weather", "python3", ["../weather_server.py"], env, files=["../weather_server.py"])]
extras = {"skills": skills, "mcp_servers": servers}
plugins = [Plugin("greeter", "../marketplace")]


def experiment(agent, model, can="", evals=EVERYONE):
    flags = {"can": can.split()}
    evals = [*evals, *["extras/compaction"] * ("compact" in can)]
    return define_experiment(
        agent=agent, model=model, reasoning_effort="low", flags=flags, evals=evals, retries=0
    )


def over_acp(program, **options):
    command = ["sh", "-c", f'exec "$NICEEVAL_SHARED"/agents/{program}']
    return define_experiment(agent=acp(command, mcp_servers=servers, **options), evals=["acp"], retries=0)


opencode_config = {
    "model": f"openai/{GPT}",
    "permission": {"bash": "ask"},
    "provider": {"openai": {"options": {"baseURL": os.environ["OPENAI_BASE_URL"]}}},
}
opencode_env = {
    "OPENCODE_CONFIG_CONTENT": json.dumps(opencode_config),
    "OPENCODE_PURE": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "npm_config_offline": "true",
}

experiments = {
    "claude_code": experiment(claude_code(plugins=plugins, **extras), CLAUDE, "mcp delegate plugin compact"),
    "codex": experiment(codex(**extras), GPT, "mcp compact blocked"),
    # Its default model calls tools from JavaScript.
    "codex-scripts": experiment(codex(plugins=plugins, **extras), None, "mcp delegate plugin"),
    "bub": experiment(bub(skills=skills, plugins=["../bub_plugin"]), GPT, "delegate compact"),
    "pi": experiment(pi(**extras), f"openai/{GPT}", "mcp compact"),
    "opencode": experiment(opencode(**extras), GPT, "mcp delegate compact"),
    "gemini": experiment(gemini(**extras), GEMINI, "mcp delegate"),
    "outage": define_experiment(agent=claude_code(), model=CLAUDE, evals=["trouble/outage"], retries=1),
    "approvals": experiment(claude_code(approvals=["Bash"]), CLAUDE, evals=["approvals"]),
    "acp": over_acp(
        "opencode-1.19.5/node_modules/opencode-linux-*64/bin/opencode acp",
        api_key_env="OPENAI_API_KEY",
        env=opencode_env,
    ),
    **{
        f"brief/{name}": experiment(agent, model, evals=["trouble/out_of_turns"])
        for name, agent, model in [
            ("claude_code", claude_code(max_turns=2), CLAUDE),
            ("bub", bub(max_turns=2, plugins=["../bub_plugin"]), GPT),  # the one copy that is installed
            ("gemini", gemini(max_turns=2), GEMINI),
        ]
    },
}

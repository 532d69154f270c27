from pathlib import Path

from niceeval import define_experiment
from niceeval.agents import McpServer, bub, claude_code, codex, gemini, opencode, pi
from niceeval.sandbox import bubblewrap

CLAUDE, GPT, GEMINI = "claude-sonnet-4-6", "gpt-5.5", "gemini-2.5-pro"
ON_BEDROCK, MODEL = "bedrock/us.anthropic.claude-sonnet-4-6", "http://127.0.0.1:8765"

weather = McpServer(
    "weather", url="http://127.0.0.1:8766/mcp", headers={"Authorization": "Bearer mcp-secret-4711"}
)
all_take = {"system_prompt": 'Speak "plainly".\nAlways.'}
most_take = all_take | {"mcp_servers": [weather], "disallowed_tools": ["shell"]}
# The model is reached through the proxy, whose certificate only the host's variables vouch for.
ANTHROPIC, OPENAI = {"base_url": "https://model.test"}, {"base_url": "https://model.test/v1"}
cold = {"match": {"isChatModel": True}, "modelConfig": {"generateContentConfig": {"temperature": 0.25}}}

configured = {
    "claude_code": (
        claude_code(
            args=["--effort", "low"], config={"permissions": {"deny": ["Write"]}}, **most_take, **ANTHROPIC
        ),
        CLAUDE,
    ),
    "codex": (
        codex(
            args="-c model_reasoning_effort=low", config={"model_verbosity": "high"}, **most_take, **OPENAI
        ),
        GPT,
    ),
    "bub": (
        bub(
            plugins=[Path("../bub_plugin")],
            args=["--chat-id", "room-9"],
            config={"completion_args": {"temperature": 0.25}},
            **all_take,
            **OPENAI,
        ),
        GPT,
    ),
    "pi": (
        pi(
            args=["--append-system-prompt", "From args."],
            config={"defaultThinkingLevel": "low"},
            **most_take,
            **OPENAI,
        ),
        GPT,
    ),
    "opencode": (
        opencode(args=["--variant=low"], config={"tools": {"grep": False}}, **most_take, **OPENAI),
        GPT,
    ),
    "gemini": (
        gemini(
            args=["--model", GEMINI],
            config={"modelConfigs": {"customOverrides": [cold]}},
            **most_take,
            **ANTHROPIC,
        ),
        None,
    ),
}

bearer = {"env": {"ANTHROPIC_AUTH_TOKEN": "gateway-token-1"}}
aws = {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": MODEL}
signed = {"env": aws | {"AWS_ACCESS_KEY_ID": "AKIANOTREAL", "AWS_SECRET_ACCESS_KEY": "not-a-real-secret-1"}}
aws_key = {"env": aws | {"AWS_BEARER_TOKEN_BEDROCK": "bedrock-token-1"}}
key_file = str(Path(__file__).parents[1] / "google.json")
google = {
    "env": {"GOOGLE_APPLICATION_CREDENTIALS": key_file, "GOOGLE_CLOUD_PROJECT": "mine"},
    "base_url": MODEL,
}
# Claude Code takes a token only from Google's own service, so it is tested behind a gateway that signs in.
gateway = {
    "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
    "GOOGLE_CLOUD_PROJECT": "mine",
    "ANTHROPIC_CUSTOM_HEADERS": "Authorization: Bearer gateway-token-1",
}

signed_in = {
    "claude_code-bearer": (claude_code(**bearer), CLAUDE),
    "claude_code-subscription": (claude_code(api_key_env="CLAUDE_CODE_OAUTH_TOKEN"), CLAUDE),
    "claude_code-signed": (claude_code(**signed), ON_BEDROCK),
    "claude_code-vertex": (claude_code(env=gateway, base_url=MODEL), f"vertex/{CLAUDE}"),
    "codex-bedrock": (codex(**aws_key, base_url=f"{MODEL}/v1"), f"bedrock/openai.{GPT}"),
    "pi-bearer": (pi(**bearer), CLAUDE),
    "pi-subscription": (pi(api_key_env="CLAUDE_CODE_OAUTH_TOKEN", base_url=MODEL), CLAUDE),
    "pi-bedrock": (pi(**aws_key), ON_BEDROCK),
    "pi-vertex": (pi(**google), f"vertex/{GEMINI}"),
    "opencode-bearer": (opencode(**bearer), CLAUDE),
    "opencode-signed": (opencode(**signed), ON_BEDROCK),
    "opencode-vertex": (opencode(**google), f"vertex/{GEMINI}"),
    "gemini-vertex": (gemini(**google), f"vertex/{GEMINI}"),
}
refused = McpServer("weather", url=weather.url)


def experiment(name, agent, model, evaluation, network=None):
    sandbox = network and bubblewrap(network)
    return define_experiment(
        agent=agent,
        sandbox=sandbox,
        model=model,
        evals=[f"all/{evaluation}"],
        flags={"name": name},
        retries=0,
        timeout=400,
    )


experiments = {
    **{f"configured/{name}": experiment(name, *each, "configured") for name, each in configured.items()},
    **{f"signed/{name}": experiment(name, *each, "plain") for name, each in signed_in.items()},
    "signed/relayed": experiment("relayed", *signed_in["claude_code-subscription"], "plain", "model"),
    "faults/cloud": experiment("cloud", *signed_in["claude_code-signed"], "plain", "model"),
    "faults/server": experiment("", claude_code(background_wait=1), CLAUDE, "server"),
    "faults/brief": experiment("", claude_code(background_wait=300), CLAUDE, "brief"),
    # Nothing listens there, in the test's own network namespace.
    "faults/down": experiment("down", codex(base_url="http://127.0.0.1:8767/v1"), GPT, "plain"),
    "faults/mcp": experiment("mcp", claude_code(mcp_servers=[refused]), CLAUDE, "plain"),
    "faults/approvals": experiment("approvals", claude_code(approvals=["mcp__absent"]), CLAUDE, "plain"),
}

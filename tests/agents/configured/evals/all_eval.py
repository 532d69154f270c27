import json

from niceeval import define_eval
from niceeval.expect import equals

SERVER = {"url": "http://127.0.0.1:8766/mcp", "headers": {"Authorization": "Bearer mcp-secret-4711"}}
# Each file changes what its agent sends to the model.
FILES = {
    ".claude/settings.json": '{"permissions": {"deny": ["Edit"]}}',
    ".codex/config.toml": '\ufeffinstructions = "From setup."\n[features]\nhooks = false\n',
    ".bub/config.yml": "max_tokens: 777\n",
    ".pi/agent/mcp.json": json.dumps({"mcpServers": {"mine": SERVER | {"exposure": "direct"}}}),
    ".config/opencode/opencode.json": '{\n  // mine\n  "tools": {"glob": false,},\n}',
    ".gemini/settings.json": '{/* mine */ "tools": {"exclude": ["glob"]}}',
}


async def configure(sandbox):
    await sandbox.write_files({f"/home/agent/{name}": text for name, text in FILES.items()})


@define_eval(setup=configure)
async def configured(t):
    await t.send(f"[{t.flags['name']}]")
    t.succeeded()


@define_eval
async def plain(t):
    await t.send(f"[{t.flags['name']}]")
    t.check(t.reply, equals("Done."))
    t.check(t.usage.output_tokens, equals(20))


@define_eval
async def server(t):
    for prompt in ("[serve]", "[again]"):
        await t.send(prompt)
        t.check(t.reply, equals("Done."))
        await t.sandbox.shell("rm /tmp/beats; until [ -e /tmp/beats ]; do sleep 0.1; done", timeout=60)


@define_eval
async def brief(t):
    await t.send("[brief]")
    t.message_includes("It has ended.")

"""The model's side of each eval, in the tools of whichever agent asks."""

import re

from niceeval.testing import Call, Reply, Shell, Tokens, WriteFile
from niceeval.testing.server import API_KEY

STEPS = "work|again|attached|skill|plugin|mcp|delegate|child|touch|endless|leak|compact|blocked|unknown|stop"
STEPS += "|look"
TAG = re.compile(rf"\[({STEPS}|[45]0\d)\]")


def offered(conversation, *calls):
    return [call for call in calls if call.name in conversation.tools][:1]


def load_skill(conversation, name, path):
    tools = (
        Call("Skill", {"skill": name}),
        Call("skill", {"name": name}),
        Call("activate_skill", {"name": name}),
    )
    return offered(conversation, *tools) or [Shell(f"cat {path}")]


def forecast(conversation):
    names = "mcp__weather__forecast", "weather_forecast", "mcp_weather_forecast"
    calls = [Call(name, {"city": "Oslo"}) for name in names]
    if "exec" in conversation.tools:
        return [[Call("exec", "text(await tools.mcp__weather__forecast({city: 'Oslo'}))")]]
    if "ToolSearch" in conversation.tools:
        return [[Call("ToolSearch", {"query": f"select:{names[0]}"})], calls[:1]]
    return [offered(conversation, *calls) or [Call("mcp__weather.forecast", {"city": "Oslo"})]]


def delegate(conversation):
    task = {"description": "Help", "prompt": "[child]"}
    return offered(
        conversation,
        Call("Agent", task | {"subagent_type": "general-purpose", "run_in_background": True}),
        Call("task", task | {"subagent_type": "general"}),
        Call("invoke_agent", {"agent_name": "generalist", "prompt": "[child]"}),
        Call("subagent", {"prompt": "[child]"}),
        Call("collaboration.spawn_agent", {"message": "[child]", "task_name": "helper"}),
    )


def steps(name, conversation):
    """The calls of each step. The step after the last is a plain answer."""
    match name:
        case "work":
            parallel = [Shell("sleep 0.3; echo slow"), Shell("echo fast")]
            return [[WriteFile("hello.txt", "hello\n")], [Shell("echo oops >&2; exit 3")], parallel]
        case "again":
            return [[Shell("cat hello.txt")]]
        case "attached":
            return [[Shell(f"cat {re.search(r'/home/[^ ]*notes.txt', conversation.prompt)[0]}")]]
        case "skill":
            return [load_skill(conversation, "tidy", "~/.agents/skills/tidy/SKILL.md")]
        case "plugin":
            path = "~/.codex/plugins/cache/harbour/greeter/1.2.0/skills/greet/SKILL.md"
            return [load_skill(conversation, "greeter:greet", path)]
        case "mcp":
            return forecast(conversation)
        case "delegate":
            wait = offered(conversation, Call("collaboration.wait_agent"))
            return [delegate(conversation), *([wait] if wait else [])]
        case "child":
            finish = offered(conversation, Call("complete_task", {"result": {"response": "Helped."}}))
            return [[Shell("touch child.txt; echo from-child")], *([finish] if finish else [])]
        case "touch":
            return [[Shell("touch first.txt")], [Shell("touch second.txt")]]
        case "endless":
            return [[Shell("echo one")], [Shell("echo two")], *[[Shell("sleep 5")], [Shell("sleep 6")]] * 50]
        case "leak":
            return [[Shell(f"echo {API_KEY} | tee key.txt")]]
        case "look":
            return [[Shell("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline >~/seen; true")]]
        case "compact":
            return [offered(conversation, Call("tape_handoff", {"name": "later", "summary": "Nothing yet."}))]
        case "blocked":
            return [[Shell("rm -rf nothing-here")]]
        case "unknown":
            return [[Call("no_such_tool")]]
    return []


def script(conversation):
    turn = conversation.turn
    start = max((n for n, message in enumerate(turn) if TAG.search(message.text)), default=None)
    if start is None:
        return f"I remember: {TAG.findall(conversation.text)}"
    names = TAG.findall(turn[start].text)
    if names[-1].isdigit():
        return Reply(error=int(names[-1]))
    plan = [calls for name in names for calls in steps(name, conversation)]
    step = sum(message.role == "assistant" for message in turn[start:])
    if names == ["compact"] and conversation.tools and plan == [[]]:
        return Reply(" ".join(map(str, range(20_000))), tokens=Tokens(input=1_100_000, output=20))
    if step < len(plan) and plan[step]:
        return Reply(calls=plan[step], **({} if step else {"thinking": "Plan it.", "text": "On it."}))
    return f"Done, after {sum('[work]' in message.text for message in conversation.messages)} job."

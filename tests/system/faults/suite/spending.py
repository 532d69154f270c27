"""How the agent asks its model through the gateway: with BusyBox's wget, in its sandbox if it has one."""

import asyncio
import json
import os
import re
from subprocess import PIPE

ROUTE = {"anthropic": "messages", "chat": "chat/completions"}.get(os.environ["FAULTS_GATEWAY"])


async def open_gateway(ctx):
    key = os.environ["FAULTS_PASSPHRASE"]
    ctx.state["gateway"] = await ctx.gateway(os.environ["FAULTS_MODEL"], key)
    ctx.log(f"signed in with {key}")


async def spend(ctx, facts):
    """Evals take turns: at reporting usage or not, and at asking again, going on or giving up after a cut."""
    number = int(ctx.eval_id.rpartition("-")[2])
    reports, after_a_cut = number % 5 < 2, ("ask again", "go on", "give up")[number % 3]
    for _ in range(50):
        reply, error = await ask(ctx, facts)
        if "message_stop" in reply or "completion_tokens" in reply:
            if reports:
                output_tokens = re.findall(r'"(?:output|completion)_tokens": (\d+)', reply)[-1]
                ctx.report_usage(input_tokens=10, output_tokens=int(output_tokens))
            return
        ctx.log(f"no whole reply: {reply} {error}")
        if reply and after_a_cut == "go on":
            return
        if reply and after_a_cut == "give up":
            break
        await asyncio.sleep(0.2)
    raise RuntimeError("the model gave no whole reply")


async def ask(ctx, facts):
    gateway, body = ctx.state["gateway"], json.dumps({"model": ctx.model, "stream": True, "metadata": facts})
    argv = ["busybox", "wget", "-qO-", "-Y", "off", "--header", f"Authorization: Bearer {gateway.token}"]
    argv += ["--post-data", body, f"{gateway.url}/{ROUTE}"]
    if os.environ["FAULTS_SANDBOX"]:
        done = await ctx.sandbox.run(*argv)
        return done.stdout, done.stderr
    client = await asyncio.create_subprocess_exec(*argv, stdout=PIPE, stderr=PIPE)
    return [each.decode() for each in await client.communicate()]

import re

from niceeval import define_eval
from niceeval.expect import equals


@define_eval
async def work(t):
    first = await t.send("[work]")
    first.called_tool("file_write", target="hello.txt", status="completed", count=1)
    first.called_tool("shell", target="echo oops >&2; exit 3", status="failed", count=1)
    first.called_tool("shell", target="sleep 0.3; echo slow", output=re.compile("slow"), status="completed")
    first.called_tool("shell", target="echo fast", output=re.compile("fast"), status="completed")
    t.check([call.code for call in first.tool_calls if call.tool == "shell"], equals([3, 0, 0]))
    t.check(first.message, equals("Done, after 1 job."))
    first.event("thinking", count=1)

    second = await t.send("[again]")
    second.called_tool("shell", count=1)
    second.no_failed_actions()
    t.check(second.message, equals("Done, after 1 job."))
    t.check([first.usage.output_tokens, second.usage.output_tokens], equals([80, 40]))
    t.check([change.path for change in t.sandbox.diff], equals(["hello.txt"]))

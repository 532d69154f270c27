"""One set of evals for every application.

A check that something did not happen is `.optional()` where Codex runs it too: its events are known to
leave some calls out, so there the check is unavailable. Elsewhere it is a gate like any other.
"""

from niceeval import EvalContext, define_eval
from niceeval.expect import excludes, includes


@define_eval
async def answer(t: EvalContext) -> None:
    """A plain question needs no tool."""
    await t.send("What kind of shop is this?")
    t.succeeded()
    t.message_includes("bicycle")
    t.used_no_tools().optional()


@define_eval
async def tools(t: EvalContext) -> None:
    """It finds the order, and then tracks that order's parcel."""
    await t.send("Where is order 1042 now?")
    t.called_tool("find_order", input={"order": 1042}, output={"parcel": "PX-7"}, status="completed")
    t.called_tool("track_parcel", input={"parcel": "PX-7"}, status="completed")
    t.tool_order("find_order", "track_parcel")
    t.no_failed_actions().optional()
    t.message_includes("Leeds")


@define_eval
async def failing_tool(t: EvalContext) -> None:
    """A tool that throws is a failed call, and the turn goes on."""
    await t.send("Where is order 9 now?")
    t.succeeded()
    t.called_tool("find_order", input={"order": 9}, status="failed")
    t.not_called_tool("track_parcel").optional()


@define_eval
async def memory(t: EvalContext) -> None:
    """A conversation remembers, and the next one knows nothing of it."""
    await t.send("My name is Ada.")
    t.check((await t.send("What is my name?")).message, includes("Ada"))
    t.check((await t.new_session().send("What is my name?")).message, excludes("Ada")).optional()


@define_eval
async def usage(t: EvalContext) -> None:
    """Tokens and cost are known, or these limits would be unavailable."""
    await t.send("Where is order 1042 now?")
    t.max_tokens(100_000)
    t.max_cost(0.50)

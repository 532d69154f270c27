import re

from niceeval import EvalContext, EvalSandbox, define_eval
from niceeval.expect import command_succeeded, equals


async def copy_project(sandbox: EvalSandbox) -> None:
    await sandbox.upload("project")


@define_eval(setup=copy_project, timeout=120)
async def last_page(t: EvalContext) -> None:
    """Fixes a bug that loses the last page, and checks its own work."""
    await t.send("page_count loses the last page when it is not full. Fix it, and leave the tests alone.")

    with t.group("behaviour"):
        t.called_tool("shell", target=re.compile("unittest|pytest"), status="completed")
        t.sandbox.file_changed("paging.py")
        t.check([change.path for change in t.sandbox.diff], equals(["paging.py"]))
        t.sandbox.not_in_diff(re.compile(r"\b25\b"))

    with t.group("hidden tests"):
        await t.sandbox.upload("hidden")
        t.check(await t.sandbox.run("python3", "-m", "unittest", "test_hidden"), command_succeeded())

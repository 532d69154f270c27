from niceeval import EvalContext, EvalSandbox, define_eval
from niceeval.expect import equals

CASES = [
    {"id": "fix", "change": "ticket 41 fixes a crash on empty input", "file": "changes/41.fixed.md"},
    {"id": "feature", "change": "ticket 52 adds CSV export", "file": "changes/52.added.md"},
    {"id": "removal", "change": "ticket 63 removes the --legacy flag", "file": "changes/63.removed.md"},
]


async def project(sandbox: EvalSandbox) -> None:
    await sandbox.write_files({"CHANGELOG.md": "# Changelog\n"})


@define_eval(cases=CASES, setup=project)
async def entry(t: EvalContext, case: dict[str, str]) -> None:
    """A change is recorded the way that this project does it."""
    await t.send(f"Record this in the changelog: {case['change']}.")
    # Both sides are graded on the outcome alone. Loading the skill is only noted.
    t.check([change.path for change in t.sandbox.diff], equals([case["file"]]))
    t.loaded_skill("changelog").soft()

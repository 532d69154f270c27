"""`niceeval conformance`, as an adapter's author meets it."""

import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from niceeval.conformance import Settings
from niceeval.conformance.actions import Actions
from niceeval.conformance.adapter_under_test import reach
from niceeval.conformance.case import Case, load_cases
from niceeval.conformance.match import difference
from niceeval.conformance.play import play
from niceeval.model import Launch
from tests.conformance.broken import HERE
from tests.support.sdks import Served, scripted_command
from tests.support.system import REPO

ADAPTER = HERE / "faulty_adapter.py"
DOCS = (REPO / "docs/conformance.md").read_text()


def test_an_adapter_written_from_the_proto_alone_passes_even_with_newer_values(suite):
    ran = suite.run("conformance", "--", ADAPTER, "newer", code=0)
    assert ran.stdout.endswith(f"\n{len(load_cases(scripted=False))} passed\n")


def test_a_miss_is_explained_as_the_docs_show(suite):
    command, *output = re.search("```console\n(.*?)```", DOCS, re.DOTALL)[1].splitlines()
    options = command.removeprefix("$ niceeval ").removesuffix("python adapter.py").split()
    assert suite.run(*options, ADAPTER, "no_end", code=1).stdout.splitlines() == output


def test_advice_only_warns_and_an_adapters_words_stay_text(suite):
    ran = suite.run("conformance", "--only", "serving/health", "--", ADAPTER, "no_health", code=0)
    assert ran.stdout.startswith("! serving/health\n")
    ran = suite.run("conformance", "--only", "attempt/whole", "--", ADAPTER, "always_fails", code=1)
    assert r"no \x1b[31m[bold]key" in ran.stdout


def test_an_endpoint_is_checked_and_left_running(suite):
    with Served("go", NICEEVAL_TOKEN="the-token", SCRIPTED_KIND="sandbox") as served:
        options = ("conformance", "--endpoint", served.address, "--only", "serving")
        assert "with --token-env." in suite.run(*options, code=1).stdout
        options, env = (*options, "--token-env", "T"), {"T": "the-token"}
        assert "use --allow-sandbox" in suite.run(*options, env=env, code=2).stderr
        ran = suite.run(*options, "--allow-sandbox", "--scripted", env=env, code=0)
        assert "✓ serving/token\n✓ serving/health\n- serving/stdin  needs a command to launch" in ran.stdout
        assert served.health() == "SERVING"


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ([], 2, "name one adapter"),
        (["--", "no-such-program"], 2, "there is no program"),
        (["--endpoint", "no port"], 2, "is not an address"),
        (["--only", "atempt", "--", ADAPTER], 2, "attempt"),
        (["--scripted", "--", ADAPTER], 2, "this adapter is 'plain'"),
        (["--", "sh", "-c", "echo no key; exit 4"], 1, "exited with code 4 before it was ready"),
    ],
)
def test_a_mistake_is_named(suite, arguments, code, words):
    ran = suite.run("conformance", *arguments, code=code)
    assert words in ran.output
    assert "Traceback" not in ran.output


def test_the_docs_name_every_action_group_and_key():
    actions = [name for name in vars(Actions) if not name.startswith("_")]
    groups = [case.name.partition("/")[0] for case in load_cases(scripted=True)]
    assert [name for name in [*actions, *groups, *Case.model_fields] if f"`{name}`" not in DOCS] == []


async def test_the_documented_case_plays():
    [case] = yaml.safe_load(re.search("```yaml\n(.*?)```", DOCS, re.DOTALL)[1])
    async with reach(Launch(scripted_command("python"), HERE), {}) as subject:
        assert await play(Case.model_validate(case), subject, Settings(scripted=True)) is None


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
    max_leaves=8,
)


@given(values, values)
def test_a_case_matches_all_that_it_names_and_ignores_the_rest(value, other):
    assert difference({"k": value}, {"k": value, "more": other}) is None
    assert difference({"k": value}, {"more": value})
    assert difference({"k": [value]}, {"k": [value, other]})
    assert difference({"k": "$absent"}, {"k": value})
    assert difference([value, 1], [value, True])

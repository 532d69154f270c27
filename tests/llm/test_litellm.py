"""A judge behind LiteLLM's real proxy, which translates to a scripted Anthropic or OpenAI."""

import json
import sys
from pathlib import Path

import pytest

from tests.llm.test_recipes import RECIPES
from tests.support.environments import environment
from tests.support.offline import run_offline

HERE = Path(__file__).parent
KEY = "sk-made-up-for-the-proxy"
EVALS = """
    @define_eval(cases=["shipped", "lost", "rude"])
    async def status(t, case):
        await t.send("Where is it?")
        t.judge.closed_qa(f"Was it {case}?")
"""
SCRIPT = [
    {"when": "Was it shipped", "replies": [{"output": {"reasons": "It was.", "choice": "Y"}}]},
    {"when": "Was it lost", "replies": [{"output": {"reasons": "It was not.", "choice": "N"}}]},
    {"when": "Was it rude", "replies": [{"text": "It is", "stop": "length"}]},
]


@pytest.mark.slow
@pytest.mark.parametrize("upstream", ["anthropic/claude-sonnet-5-5", "openai/gpt-6-luna"])
def test_a_judge_gets_its_verdicts_through_the_proxy(suite, upstream):
    litellm = environment("litellm", HERE / "litellm.txt") / "litellm"
    config = {
        "model_list": [{"model_name": "judge", "litellm_params": {"model": upstream}}],
        "general_settings": {"master_key": KEY},
    }
    suite.evals(EVALS).config(f"judge={RECIPES['litellmproxy']}").write({"proxy.yaml": json.dumps(config)})
    proxy = (sys.executable, HERE / "litellm_proxy.py", litellm, "proxy.yaml", 4000)
    env = {
        "LITELLM_API_KEY": KEY,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MODE": "PRODUCTION",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    provider = upstream.partition("/")[0]
    done = run_offline(
        *proxy,
        sys.executable,
        "-m",
        "niceeval",
        "exp",
        script=SCRIPT,
        provider=provider,
        cwd=suite.root,
        env=env,
    )

    run = suite.latest
    calls = {
        call.question.criterion: call for each in run.attempts for call in run.evidence(each).judge_calls
    }
    shipped, lost, cut = (calls[f"Was it {case}?"] for case in ("shipped", "lost", "rude"))
    assert [(shipped.score, shipped.reasoning), (lost.score, lost.reasoning)] == [
        (1, "It was."),
        (0, "It was not."),
    ], done.output
    assert cut.score is None
    assert "cut off" in cut.error
    assert run.summary.judge_usage.total_tokens == done.tokens.total

"""The TypeScript and Go SDKs are on no registry, and must still work from a project elsewhere."""

import json
import shutil

import pytest

from tests.support.sdks import scripted_command
from tests.support.system import REPO, need
from tests.support.toolchains import run_installer

pytestmark = pytest.mark.slow

TYPESCRIPT = """
import { type AgentEvent, defineAgent, serve } from "@niceeval/sdk";

// @ts-expect-error The tarball carries the types.
export const wrong: AgentEvent = { type: "nonsense" };

await serve(
  defineAgent({
    name: "outside",
    send: ({ text }) => ({ events: [{ type: "message", text: text + (process.env.NICEEVAL_TOKEN ?? "") }] }),
  }),
);
"""
GO = """
package main

import (
    "context"
    "log"
    "os"

    niceeval "niceeval.invalid/sdk"
)

func send(_ context.Context, _ *niceeval.AgentContext, in niceeval.Input) (niceeval.Turn, error) {
    reply := niceeval.Message{Text: in.Text + os.Getenv("NICEEVAL_TOKEN")}
    return niceeval.Turn{Events: []niceeval.Event{reply}}, nil
}

func main() {
    if err := niceeval.Serve(context.Background(), niceeval.Agent{Name: "outside", Send: send}); err != nil {
        log.Fatal(err)
    }
}
"""


def assert_it_works(suite, *argv):
    suite.run("conformance", "--", *argv, code=0)
    suite.evals("""
        @define_eval
        async def echoes_and_its_environment_has_no_token(t):
            t.check((await t.send("hello")).message, equals("hello"))
    """)
    suite.experiment(agent=f"launch(*{argv!r}, cwd='..')").run("exp", code=0)


def test_a_packed_tarball(suite):
    scripted_command("node")
    npm, sdk = need("npm"), REPO / "sdk_node"
    run_installer(npm, "pack", "--ignore-scripts", "--pack-destination", suite.root, cwd=sdk)
    suite.write({"package.json": json.dumps({"type": "module", "private": True}), "adapter.ts": TYPESCRIPT})
    [tarball] = suite.root.glob("*.tgz")
    run_installer(npm, "install", "--ignore-scripts", "--no-audit", "--no-fund", tarball, cwd=suite.root)
    shutil.copytree(
        sdk / "node_modules/@types/node", suite.root / "node_modules/@types/node", dirs_exist_ok=True
    )
    options = ("--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "--types", "node")
    run_installer(sdk / "node_modules/.bin/tsc", *options, "adapter.ts", cwd=suite.root)
    assert_it_works(suite, "node", "adapter.js")


def test_a_replaced_module(suite):
    go, sdk = need("go"), "niceeval.invalid/sdk"
    suite.write({"main.go": GO})
    for arguments in [
        ("mod", "init", "example.invalid/outside"),
        ("mod", "edit", "-require", f"{sdk}@v0.0.0", "-replace", f"{sdk}={REPO / 'sdk_go'}"),
        ("mod", "tidy"),
        ("build", "-o", "adapter", "."),
    ]:
        run_installer(go, *arguments, cwd=suite.root)
    assert_it_works(suite, str(suite.root / "adapter"))

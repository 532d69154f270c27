"""`niceeval prepare` and the shared folder, on shell scripts that stand for npm, Node and the agents."""

import os
import shutil

import pytest

from niceeval.agents.platforms import this_machine
from tests.support.suites import Suite
from tests.support.system import need

NPM = """#!/bin/sh
echo "$*" >>"${0%/*}/installs"
case "$*" in *@7.0.0) echo "no such release" >&2; exit 1;; esac
mkdir -p "$3/node_modules/.bin"
for package; do :; done
for program in claude gemini; do
  printf '#!/bin/sh\\necho %s' "${package##*@}" >"$3/node_modules/.bin/$program"
  chmod +x "$3/node_modules/.bin/$program"
done
"""
MAC = '#!/bin/sh\n[ "$1" = -s ] && echo Darwin || echo arm64\n'
NODE = '#!/bin/sh\ncase "$1" in --version) echo v22.1.0;; -p) echo "$0";; *) exec sh "$@";; esac\n'
STEPS = """
from dataclasses import replace
from niceeval.agents import claude_code, gemini
from niceeval.sandbox.providers.bubblewrap import Bubblewrap

class Elsewhere(Bubblewrap):
    def open(self, request):
        return super().open(replace(request, shared=request.project / "experiments"))
"""


class Machine:
    """A host with only the programs that a test puts on it."""

    def __init__(self, folder):
        need("bwrap")
        self.bin, self.agents = folder / "bin", folder / "cache/shared/agents"
        self.bin.mkdir()
        for name in ("bwrap", "sh", "mkdir", "chmod", "cp", "rm", "tr", "uname", "sleep"):
            (self.bin / name).symlink_to(need(name))
        self.put(npm=NPM)
        self.env = {"PATH": str(self.bin), "NICEEVAL_CACHE": str(folder / "cache")}
        self.suite = Suite(folder / "suite").write({"steps.py": STEPS})
        self.suite.evals("@define_eval\nasync def installed(t): t.check(len(t.manifest), equals(4))")

    def put(self, **programs):
        for name, script in programs.items():
            (self.bin / name).unlink(missing_ok=True)
            (self.bin / name).write_text(script)
            (self.bin / name).chmod(0o755)

    def experiment(self, name, agent="claude_code(version='1.0.0')", sandbox="bubblewrap(network=False)"):
        self.suite.experiment(f"sandbox={sandbox}, runs=2", name, agent)

    def prepare(self, *names, code=0):
        return self.suite.run("prepare", *names, env=self.env | {"ANTHROPIC_API_KEY": ""}, code=code).output

    def exp(self, code=0):
        keys = dict.fromkeys(("ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "not-a-real-key")
        return self.suite.run("exp", env=self.env | keys, code=code).output

    @property
    def installs(self):
        return (self.bin / "installs").read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_mac_prepares_for_linux_with_no_key_and_the_run_needs_no_npm(machine):
    machine.put(uname=MAC)
    machine.experiment("shared")
    machine.experiment("remote", sandbox="Elsewhere(bubblewrap(network=False).network)")
    machine.experiment("unknown", "claude_code(version='7.0.0')")
    output = machine.prepare(code=3)
    assert "ready   @anthropic-ai/claude-code 1.0.0, for shared" in output
    assert "failed  unknown: @anthropic-ai/claude-code 7.0.0 could not be installed" in output
    platform = this_machine().platform
    [install] = [line for line in machine.installs if "1.0.0" in line]
    assert f"--os=linux --cpu={platform.cpu} --libc={platform.libc}" in install

    (machine.bin / "npm").unlink()
    assert "npm is not on the PATH" in machine.exp(code=3)
    outcomes = {(each.experiment, each.outcome) for each in machine.suite.latest.attempts}
    assert outcomes == {("shared", "passed"), ("remote", "passed"), ("unknown", "errored")}


def test_a_broken_copy_is_replaced_once_and_others_can_read_the_new_one(machine):
    machine.experiment("local")
    stub = machine.agents / "claude-1.0.0/node_modules/.bin/claude"
    stub.parent.mkdir(parents=True)
    stub.write_text("echo the native binary is not installed; exit 1")
    mask = os.umask(0o077)
    try:
        machine.exp()
    finally:
        os.umask(mask)
    assert (len(machine.installs), stub.stat().st_mode & 0o777) == (1, 0o755)


def test_a_missing_node_is_named_or_taken_from_this_machine(machine):
    machine.experiment("local", "gemini(env={'PATH': '/opt/niceeval/old:/usr/bin:/bin'})")
    old = machine.agents.with_name("old")
    old.mkdir(parents=True)
    machine.put(node="#!/bin/sh\necho v18.2.0")
    shutil.copy(machine.bin / "node", old)
    output = machine.exp(code=3)
    assert "It needs Node 20 or later, and the sandbox has 18.2.0" in " ".join(output.split())
    assert not machine.suite.latest.attempts[0].stack
    machine.put(node=NODE)
    machine.exp()

"""Which files count as a launched adapter's, and which folders of evals are found."""

import sys

import pytest

from niceeval.model import Launch, UsageError
from niceeval.project import Suite
from niceeval.project.adapter_sources import SuiteFiles
from tests.support import suites

EVAL = "from niceeval import *\n@define_eval(cases=load_cases('{}'))\nasync def e(t, case): ..."
OTHERS = {
    "experiments/local.py": "x = 1",
    "evals/a_eval.py": "import helper\n" + EVAL.format("../data/rows.csv"),
    "evals/workspace/index.js": "x",
    "data/rows.csv": "id\n1\n",
    "helper.py": "x = 1",
    "README.md": "x",
    "report.json": '{"format": "niceeval.results"}',
    "node_modules/a/index.js": "x",
    "adapter/calls.log": "x",
    "adapter/scratch.txt": "x",
    ".niceevalignore": "scratch.txt",
}


@pytest.mark.parametrize(
    ("command", "cwd", "files"),
    [
        (
            "go run .",
            "adapter",
            {
                "adapter/main.go": 'os.ReadFile("../p/a.md")',
                "adapter/x.bin": "x",
                "lib/b.go": "x",
                "p/a.md": "x",
            },
        ),
        ("go run .", ".", {"main.go": "//go:embed system.txt\n", "go.mod": "x", "system.txt": "x"}),
        ("go run ../cmd/agent", "experiments", {"cmd/agent/main.go": "x", "internal/tool.go": "x"}),
        (
            "node ../agent.mjs",
            "experiments",
            {"agent.mjs": "x", "src/a.ts": "read(`${here}/texts/${name}.md`)", "texts/a.md": "x"},
        ),
        (
            "cargo run",
            ".",
            {"Cargo.toml": "x", "src/main.rs": 'include_str!("../my prompt")', "my prompt": "x"},
        ),
        ("sh run.sh", ".", {"run.sh": "exec python -m app", "app/__main__.py": "x = 1"}),
        (
            "PYTHON ../agent.py",
            "experiments",
            {
                "agent.py": "import tools\nf(HERE / 'data' / name, 'app.yaml', f'{name}.json')",
                "src/tools.py": "import_module(f'plugins.{name}')",
                "plugins/one.py": "x = 1",
                "data/facts.txt": "x",
                "app.yaml": "prompt: system.md",
                "system.md": "x",
            },
        ),
        ("PYTHON -m niceeval.agents --prompt=../v2.md", "experiments", {"v2.md": "x"}),
    ],
)
def test_an_adapters_files_are_found_and_no_others(tmp_path, command, cwd, files):
    suites.Suite(tmp_path).write(OTHERS | files)
    argv = tuple(sys.executable if word == "PYTHON" else word for word in command.split())
    with Suite(tmp_path) as suite:
        assert suite.evals
        assert SuiteFiles(suite).of_adapter(Launch(argv, tmp_path / cwd), []).keys() == files.keys()


def test_linked_folders_of_evals_are_found_and_a_broken_link_is_refused(tmp_path):
    files = {"s/experiments/x.py": "", "s/evals/x.txt": "", "shared/rows.csv": "id\n1\n"}
    suites.Suite(tmp_path).write(files | {"shared/must_eval.py": EVAL.format("rows.csv")})
    (tmp_path / "s/evals/safety").symlink_to("../../shared")
    (tmp_path / "shared/again").symlink_to(".")
    (tmp_path / "s/evals/up").symlink_to("..")
    with Suite(tmp_path / "s") as suite:
        assert list(suite.evals) == ["safety/must/e/1"]
        assert "evals/safety/rows.csv" in suite.inputs.read_by["evals/safety/must_eval.py"]
    (tmp_path / "shared").rename(tmp_path / "moved")
    with Suite(tmp_path / "s") as suite, pytest.raises(UsageError, match="safety is a link"):
        assert suite.evals

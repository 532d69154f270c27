"""The command line, before it has found its command."""

import subprocess
import sys


def test_ctrl_c_while_libraries_load_exits_130_without_a_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    ran = subprocess.run(
        [sys.executable, "-m", "niceeval", "exp"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ran.returncode, ran.stderr) == (130, "")

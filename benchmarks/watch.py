"""Times `exp --watch` on the quickstart, from saving an assertion to its new verdict on a terminal.

Usage: python -m benchmarks.watch [SAVES]
"""

import os
import pty
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUICKSTART = Path(__file__).parents[1] / "examples/quickstart"
AIM_SECONDS = 1


def read_until(terminal: int, text: str) -> str:
    data = b""
    while text.encode() not in data:
        data += os.read(terminal, 65536)
    return data.decode(errors="replace")


def measure(root: Path, saves: int) -> list[float]:
    file = root / "evals/support_eval.py"
    source = file.read_text()
    terminal, its_end = pty.openpty()
    command = [sys.executable, "-m", "niceeval", "exp", "local", "--watch"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    seconds = []
    with subprocess.Popen(command, cwd=root, env=os.environ | {"TERM": "xterm"}, **streams) as process:
        os.close(its_end)
        try:
            read_until(terminal, "Watching.")
            for save in range(saves):
                time.sleep(0.3)
                text, verdict = ("9 to 5", "✓") if save % 2 else ("9 to 6", "✗")
                began = time.perf_counter()
                file.write_text(source.replace("9 to 5", text))
                shown = read_until(terminal, "Watching.")
                seconds.append(time.perf_counter() - began)
                if f"{verdict} support/opening_hours" not in shown or "1 attempt rescored" not in shown:
                    sys.exit(f"The save was not rescored to its verdict:\n{shown}")
        finally:
            process.terminate()
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ignore = shutil.ignore_patterns(".niceeval", "__pycache__")
        root = shutil.copytree(QUICKSTART, Path(folder, "quickstart"), ignore=ignore)
        seconds = measure(root, int(sys.argv[1]) if sys.argv[1:] else 20)
    print(f"{len(seconds)} saves: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    sys.exit(max(seconds) >= AIM_SECONDS)


if __name__ == "__main__":
    main()

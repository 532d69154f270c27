import re

from tests.support.system import REPO
from tests.system.frameworks.example import EXAMPLE


def squeezed(text):
    return "".join(text.split())


def test_the_page_s_code_is_the_example_s_which_the_slow_tests_run():
    sources = [squeezed(path.read_text()) for path in (EXAMPLE / "apps").glob("*/adapter*")]
    blocks = re.findall(r"```(?:ts|python)\n(.*?)```", (REPO / "docs/frameworks.md").read_text(), re.DOTALL)
    assert blocks
    assert [block for block in blocks if not any(squeezed(block) in source for source in sources)] == []


def test_no_lock_file_names_a_registry():
    assert '"resolved": "http' not in (EXAMPLE / "package-lock.json").read_text()
    assert "://" not in (EXAMPLE / "requirements.txt").read_text()

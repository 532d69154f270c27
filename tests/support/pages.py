"""Runs the examples of a page of docs/."""

import re
import shlex

from markdown_it import MarkdownIt

from tests.support.system import REPO

_VARYING = r"\d{8}T\d+Z-\w+|[-+<]?[\d.]+ ?m?s\b|█+"


def blocks(page):
    return [
        token for token in MarkdownIt().parse((REPO / "docs" / page).read_text()) if token.type == "fence"
    ]


def files(page):
    """The blocks that name their file, in a comment on their first line or in a title."""
    found = {}
    for block in blocks(page):
        if name := re.search(r'title="(.+)"', block.info) or re.match(r"# (\S+\.\w+)\n", block.content):
            found[name[1]] = block.content
    return found


def check_commands(page, suite, env=None):
    """Runs each `$ niceeval` of the page. The lines under it must be among those that it prints."""
    sessions = [block.content for block in blocks(page) if block.info == "console"]
    commands = re.findall(r"^\$ niceeval (.*)\n((?:(?!\$ ).*\n)*)", "".join(sessions), re.MULTILINE)
    assert commands, f"{page} has no command"
    ran = [suite.run(*shlex.split(command, comments=True), env=env) for command, _ in commands]
    for (command, shown), done in zip(commands, ran, strict=True):
        stated = re.search(r"# exits (\d+)", command)
        assert done.code == (int(stated[1]) if stated else 0), done.output
        assert _steady(shown) - {"…"} <= _steady(done.output), done.output
    return ran


def _steady(text):
    """Its lines, less spacing, times and run ids."""
    return {" ".join(re.sub(_VARYING, "", line).split()) for line in text.splitlines()} - {""}

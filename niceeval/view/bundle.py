"""Joins the page's files into one HTML document, so that serving and exporting share one page."""

from __future__ import annotations

import base64
import hashlib
import re
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Literal
from urllib.parse import quote

PAGE = Path(__file__).parent / "page"

# The only two forms of module syntax that the page's files use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:async )?(?:function|const) (\w+))", re.MULTILINE)

Mode = Literal["server", "folder", "file"]
"""Where the page finds its documents."""

_SOURCES: dict[Mode, tuple[str, str]] = {
    "server": ("", "connect-src 'self'; trusted-types 'none'"),
    "folder": (" 'self'", "trusted-types documents"),
    "file": ("", "trusted-types 'none'"),
}


@dataclass(frozen=True, slots=True)
class Page:
    """The page's HTML, and its Content Security Policy."""

    html: str
    """The document is left open at the end, where a single-file export adds its documents."""
    policy: str


def page(mode: Mode) -> Page:
    """Builds the page, with its script and styles inline. `mode` says where it finds its documents."""
    script = _script()
    style = "".join(file.read_text("utf-8") for file in sorted(PAGE.glob("styles/*.css")))
    scripts, rest = _SOURCES[mode]
    policy = (
        f"default-src 'none'; script-src {_csp_hash(script)}{scripts}; style-src {_csp_hash(style)}; "
        f"img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; {rest}"
    )
    icon = quote((PAGE / "icon.svg").read_text("utf-8"))
    html = f"""<!doctype html>
<html lang="en" data-mode="{mode}">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>niceeval</title>
<link rel="icon" href="data:image/svg+xml,{icon}">
<style>{style}</style>
<body>
<noscript>The niceeval viewer needs JavaScript.</noscript>
<script>{script}</script>
"""
    return Page(html, policy)


def _script() -> str:
    """Joins the modules, each after those it imports, since browsers refuse imports from `file:`.

    Raises CycleError if modules import each other in a circle.
    """
    modules = {file.name: file.read_text("utf-8") for file in sorted(PAGE.glob("*.js"))}
    imports = {name: [found[2] for found in _IMPORT.finditer(text)] for name, text in modules.items()}
    parts = ['"use strict";\nconst modules = {};\n']
    for name in TopologicalSorter(imports).static_order():
        exports = ", ".join(_EXPORT.findall(modules[name]))
        body = _IMPORT.sub(r'const \1 = modules["\2"];', _EXPORT.sub("", modules[name]))
        parts.append(f'modules["{name}"] = (() => {{\n{body}return {{ {exports} }};\n}})();\n')
    return "".join(parts)


def _csp_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

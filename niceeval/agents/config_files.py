"""Adds to an agent's config file, and keeps what the image or the eval's `setup` put there."""

import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w
import yaml

from niceeval.agents.converters import AgentBroke
from niceeval_sdk import Sandbox, SandboxError

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])", re.DOTALL)


class Also(list[Any]):
    """A list that is joined with the other layers' lists. Any other list replaces them."""


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merges tables at every depth. A later layer wins, and None sets nothing."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, new in layer.items():
            old = merged.get(key)
            if isinstance(new, Mapping):
                merged[key] = merge(old if isinstance(old, Mapping) else {}, new)
            elif isinstance(old, list) and isinstance(new, list) and Also in (type(old), type(new)):
                merged[key] = Also([*old, *(item for item in new if item not in old)])
            elif new is not None:
                merged[key] = new
    return merged


def parse(path: str, data: bytes) -> dict[str, Any]:
    """Reads TOML, YAML or JSON, by the path's ending. JSON may have comments, as the agents allow."""
    try:
        text = data.decode("utf-8-sig")
        if path.endswith(".toml"):
            found = tomllib.loads(text)
        elif path.endswith(".yml"):
            found = yaml.safe_load(text) or {}
        else:
            found = json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)).strip() or "{}")
        if not isinstance(found, dict):
            raise ValueError("it holds no table of settings")
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise AgentBroke(
            f"cannot add to {path} ({error}). Fix it in the image or the eval's setup."
        ) from None
    return found


async def update(sandbox: Sandbox, name: str, *layers: Mapping[str, Any]) -> None:
    """Merges the layers into the file `name`, which is below the sandbox's home."""
    path = f"{sandbox.home}/{name}"
    try:
        present = parse(path, await sandbox.read_bytes(path))
    except SandboxError as error:
        if error.code != "not_found":
            raise
        present = {}
    settings = merge(present, *layers)
    if name.endswith(".toml"):
        await sandbox.write(path, tomli_w.dumps(settings))
    else:
        await sandbox.write(path, yaml.safe_dump(settings) if name.endswith(".yml") else json.dumps(settings))

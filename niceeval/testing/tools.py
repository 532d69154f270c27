"""Turns `Shell` and `WriteFile` into calls of the tools that a coding agent offers."""

import dataclasses
import json
import uuid
from collections.abc import Mapping
from typing import Any

from niceeval.testing.replies import Call, Shell, WriteFile

_SHELLS = ("Bash", "bash", "exec_command", "run_shell_command", "exec")
_WRITERS = ("Write", "write", "write_file", "fs_write", "apply_patch", "exec")


def resolve(call: Call | Shell | WriteFile, tools: Mapping[str, Any]) -> Call:
    """Makes a call, with an id, of one of the offered `tools`. Raises LookupError if none fits."""
    if isinstance(call, Shell):
        call = _shell(call.shell, tools)
    elif isinstance(call, WriteFile):
        call = _write(call, tools)
    return dataclasses.replace(call, id=call.id or f"call_{uuid.uuid4().hex[:24]}")


def _shell(command: str, tools: Mapping[str, Any]) -> Call:
    name = _offered(_SHELLS, tools)
    if name == "exec":
        return _script("exec_command", {"cmd": command})
    return Call(name, {_parameter(tools[name], "command", "cmd"): command})


def _script(tool: str, input: object) -> Call:
    """Calls a tool from JavaScript, which with some models is the only way that Codex offers."""
    return Call("exec", f"text(await tools.{tool}({json.dumps(input)}))")


def _write(file: WriteFile, tools: Mapping[str, Any]) -> Call:
    name = _offered(_WRITERS, tools)
    lines = "".join(f"+{line}\n" for line in file.content.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {file.path}\n{lines}*** End Patch\n"
    if name == "exec":
        return _script("apply_patch", patch)
    if name == "apply_patch":
        return Call(name, {_parameter(tools[name], "input", "patchText"): patch} if tools[name] else patch)
    key = _parameter(tools[name], "path", "file_path", "filePath")
    return Call(name, {key: file.path, "content": file.content})


def _offered(names: tuple[str, ...], tools: Mapping[str, Any]) -> str:
    for name in names:
        if name in tools:
            return name
    raise LookupError(f"the agent offers none of {', '.join(names)}; use Call with one of {sorted(tools)}")


def _parameter(schema: Mapping[str, Any], *names: str) -> str:
    return next((name for name in names if name in schema.get("properties", {})), names[0])

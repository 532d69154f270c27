"""Turns `Shell` and `WriteFile` into calls of the tools that a coding agent offers."""

import dataclasses
import uuid
from collections.abc import Mapping
from typing import Any

from niceeval.testing.replies import Call, Shell, WriteFile

_SHELLS = ("Bash", "bash", "exec_command", "run_shell_command")
_WRITERS = ("Write", "write", "write_file", "fs_write", "apply_patch")


def resolve(call: Call | Shell | WriteFile, tools: Mapping[str, Any]) -> Call:
    if isinstance(call, Shell):
        name = _offered(_SHELLS, tools)
        call = Call(name, {_parameter(tools[name], "command", "cmd"): call.shell})
    elif isinstance(call, WriteFile):
        call = _write(call, tools)
    return dataclasses.replace(call, id=call.id or f"call_{uuid.uuid4().hex[:24]}")


def _write(file: WriteFile, tools: Mapping[str, Any]) -> Call:
    name = _offered(_WRITERS, tools)
    if name == "apply_patch":
        lines = "".join(f"+{line}\n" for line in file.content.splitlines())
        return Call(name, f"*** Begin Patch\n*** Add File: {file.path}\n{lines}*** End Patch\n")
    key = _parameter(tools[name], "path", "file_path", "filePath")
    return Call(name, {key: file.path, "content": file.content})


def _offered(names: tuple[str, ...], tools: Mapping[str, Any]) -> str:
    for name in names:
        if name in tools:
            return name
    raise LookupError(f"the agent offers none of {', '.join(names)}; use Call with one of {sorted(tools)}")


def _parameter(schema: Mapping[str, Any], *names: str) -> str:
    return next((name for name in names if name in schema.get("properties", {})), names[0])

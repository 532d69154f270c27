"""A machine of its own for each attempt: the providers, their interface, and the work done on top."""

from niceeval.sandbox.errors import CommandFailed, CommandTimeout, OutputTooLarge, SandboxError
from niceeval.sandbox.interface import Provider, Sandbox, SandboxRequest, Shell, Snapshots, shared_folder
from niceeval.sandbox.lifecycle import open_workspace
from niceeval.sandbox.providers.bubblewrap import bubblewrap
from niceeval.sandbox.providers.docker import docker
from niceeval.sandbox.providers.host import host
from niceeval.sandbox.workspace import CommandResult, Workspace

__all__ = [
    "CommandFailed",
    "CommandResult",
    "CommandTimeout",
    "OutputTooLarge",
    "Provider",
    "Sandbox",
    "SandboxError",
    "SandboxRequest",
    "Shell",
    "Snapshots",
    "Workspace",
    "bubblewrap",
    "docker",
    "host",
    "open_workspace",
    "shared_folder",
]

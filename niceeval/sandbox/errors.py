"""What can go wrong in a sandbox."""


class SandboxError(Exception):
    """The sandbox could not start, or could not do what was asked."""


class CommandTimeout(SandboxError):
    """A command ran past its `timeout`. It and its children have been ended."""


class CommandFailed(SandboxError):
    """A command that was run with `check=True` exited with a code other than 0."""


class OutputTooLarge(SandboxError):
    """A command or a file gave more data than is held in memory."""


class NotFound(SandboxError, FileNotFoundError):
    """A file, folder or program is not in the sandbox."""

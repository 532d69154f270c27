"""The scripted model's command line: `python -m niceeval.testing SCRIPT [-- COMMAND...]`."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from niceeval.testing import Request, ScriptedModel, load_script
from niceeval.testing.providers import PROVIDERS

# Signal handlers wait for the main thread to wake, and a signal does not always wake it.
WAKE_SECONDS = 0.2


def main(
    script: Annotated[Path, typer.Argument(help="Rules in YAML or JSON, or a Python file with `script`.")],
    command: Annotated[list[str] | None, typer.Argument(help="A command to run, after --.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    api_key: Annotated[str | None, typer.Option(help="Answer 401 to any other key.")] = None,
    record: Annotated[Path | None, typer.Option(help="Append each request here, as JSON Lines.")] = None,
    provider: Annotated[str | None, typer.Option(help=f"Behave like one of: {', '.join(PROVIDERS)}.")] = None,
    requests_per_minute: Annotated[int | None, typer.Option(min=1, help="Answer 429 to more.")] = None,
) -> None:
    """Serve a scripted model on loopback.

    With a command, run it with the vendors' URL and key variables pointing at the model, and exit as it
    does. Without one, print those variables and serve until interrupted.
    """
    try:
        answer = load_script(script)
    except Exception as error:  # A Python script may raise anything.
        _refuse(f"{script}: cannot load this script: {error}")

    def keep(request: Request) -> None:
        print(json.dumps(dataclasses.asdict(request)), file=log, flush=True)

    with contextlib.ExitStack() as stack:
        try:
            log = stack.enter_context(open(record or os.devnull, "a"))
            model = ScriptedModel(
                answer,
                port=port,
                api_key=api_key,
                on_request=keep,
                provider=provider,
                requests_per_minute=requests_per_minute,
            )
            stack.enter_context(model)
        except (OSError, ValueError) as error:
            _refuse(f"The scripted model did not start: {error}")
        if command:
            raise typer.Exit(_run(command, model.env))
        with contextlib.suppress(KeyboardInterrupt):
            print("\n".join(f"export {name}={value}" for name, value in model.env.items()), flush=True)
            while True:
                time.sleep(WAKE_SECONDS)


def _run(command: list[str], env: dict[str, str]) -> int:
    try:
        child = subprocess.Popen(command, env=os.environ | env)
    except OSError as error:
        _refuse(f"Cannot run {command[0]}: {error.strerror}.")
    # The terminal sends Ctrl-C to the command too, which needs the model until it has ended.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    while (code := child.poll()) is None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(WAKE_SECONDS)
    return code if code >= 0 else 128 - code


def _refuse(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(2)


if __name__ == "__main__":
    typer.run(main)

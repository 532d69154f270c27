"""`niceeval conformance`"""

from __future__ import annotations

import asyncio
import shutil
import sys
import textwrap
from collections import Counter
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from niceeval.client import AdapterDown
from niceeval.conformance import Result, Settings, check
from niceeval.model import AdapterSpec, Endpoint, Launch, OptionNames, TlsFiles, UsageError
from niceeval.model.text import parse_json, printable, repair
from niceeval.project.adapters import parse_address

MARKS = {"passed": "✓", "failed": "✗", "warned": "!", "skipped": "-"}
FLAGS = OptionNames(
    token="--token-env",
    tls="--tls",
    insecure="--insecure",
    authority="--tls-ca",
    client_certificate="--tls-cert and --tls-key",
    command="the command",
    ready_timeout="--timeout",
    allow_sandbox="--allow-sandbox",
)


def command(
    argv: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="The command that starts the adapter."),
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Check one that runs at HOST:PORT or unix:PATH.")
    ] = None,
    token_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable that holds the endpoint's token.")
    ] = None,
    tls: Annotated[bool, typer.Option("--tls", help="Use TLS. Each --tls-* option implies this.")] = False,
    tls_ca: Annotated[Path | None, typer.Option(help="The authority that signed its certificate.")] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="A client certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The client certificate's key.")] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Let the token go past loopback without TLS.")
    ] = False,
    allow_sandbox: Annotated[
        bool, typer.Option("--allow-sandbox", help="Let the endpoint run commands in a sandbox here.")
    ] = False,
    scripted: Annotated[
        bool, typer.Option("--scripted", help="Run every case, against an SDK's scripted agent.")
    ] = False,
    slow: Annotated[bool, typer.Option("--slow", help="Also run the cases that take minutes.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run one check or group. May be repeated.")
    ] = None,
    prompt: Annotated[str, typer.Option(help="What each turn says.")] = Settings.prompt,
    model: Annotated[str, typer.Option(help="The model to ask for.")] = "",
    flags: Annotated[str, typer.Option(metavar="JSON", help="Flags, as an experiment gives them.")] = "{}",
    timeout: Annotated[
        float,
        typer.Option(
            min=0.1, max=86400, help="Seconds that the adapter may take to start, and over one step."
        ),
    ] = Settings.timeout,
) -> None:
    """Check an adapter against the contract. It is sent about ten short turns."""
    if bool(argv) == bool(endpoint):
        raise UsageError("name one adapter: `niceeval conformance -- COMMAND...` or `--endpoint ADDRESS`.")
    if bool(tls_cert) != bool(tls_key):
        raise UsageError("--tls-cert and --tls-key go together. Pass both.")
    files = TlsFiles(tls_ca, tls_cert, tls_key) if tls or tls_ca or tls_cert else None
    if argv and (token_env or files or insecure or allow_sandbox):
        raise UsageError("the options for tokens, TLS and sandboxes are for --endpoint. Leave them out.")
    if scripted and (model or flags != "{}" or prompt != Settings.prompt):
        raise UsageError("the scripted cases bring their own --prompt, --model and --flags. Leave them out.")
    adapter: AdapterSpec = (
        _launch(argv, timeout)
        if argv
        else Endpoint((parse_address(endpoint, Path.cwd()),), token_env, files, insecure, allow_sandbox)
    )
    settings = Settings(
        scripted, slow, tuple(only or ()), timeout, repair(prompt), repair(model), _flags(flags)
    )
    try:
        counts = asyncio.run(_report(replace(adapter, option_names=FLAGS), settings))
    except AdapterDown as error:
        print(printable(f"{MARKS['failed']} {error}"))
        raise typer.Exit(1) from None
    print("\n" + ", ".join(f"{counts[outcome]} {outcome}" for outcome in MARKS if counts[outcome]))
    if counts.keys() == {"skipped"}:
        raise UsageError("every chosen check was skipped, so nothing is known.")
    raise typer.Exit(1 if counts["failed"] else 0)


def _launch(argv: list[str], timeout: float) -> Launch:
    is_script = argv[0].endswith(".py")
    if not (Path(argv[0]).is_file() if is_script else shutil.which(argv[0])):
        raise UsageError(f"there is no program {argv[0]!r} to run. Check the command after `--`.")
    return Launch((sys.executable, *argv) if is_script else tuple(argv), Path.cwd(), ready_timeout=timeout)


def _flags(text: str) -> dict[str, Any]:
    try:
        flags = parse_json(text)
    except ValueError as error:
        raise UsageError(f"--flags is not JSON: {error}.") from None
    if not isinstance(flags, dict):
        raise UsageError("""--flags must be a JSON object, such as '{"style": "terse"}'.""")
    return flags


async def _report(adapter: AdapterSpec, settings: Settings) -> Counter[str]:
    counts: Counter[str] = Counter()
    async with aclosing(check(adapter, settings)) as results:
        async for result in results:
            counts[result.outcome] += 1
            print(printable(_lines(result)), flush=True)
    return counts


def _lines(result: Result) -> str:
    title = f"{MARKS[result.outcome]} {result.case.name}"
    if result.outcome == "passed":
        return title
    if result.outcome == "skipped":
        return f"{title}  {result.detail}"
    return f"{title}\n" + textwrap.indent(f"{result.case.rule}\n{result.detail}", "    ")

"""`niceeval view`"""

from __future__ import annotations

import contextlib
import errno
import gc
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from niceeval.model import UsageError
from niceeval.model.text import printable
from niceeval.results import open_results
from niceeval.view import Server, Site, export

DEFAULT_PORT = 7410


def command(
    out: Annotated[
        Path | None,
        typer.Option(
            help="Export instead of serving: a folder for a static site, or FILE.html for one file."
        ),
    ] = None,
    run: Annotated[
        list[str] | None,
        typer.Option(help="Show only this run: `latest`, or the start or end of an id. May be repeated."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"Serve on this port, not on {DEFAULT_PORT} or any free one."),
    ] = None,
    browser: Annotated[
        bool | None,
        typer.Option("--open/--no-open", help="Open a browser. The default is to, when run from a terminal."),
    ] = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name on your labels. By default, your login name.")
    ] = None,
) -> None:
    """Browse stored results: why an attempt failed, and which agent is worth its cost."""
    # Collecting garbage at the usual rate doubles the time to read a large run.
    gc.set_threshold(500_000)
    results = open_results()
    site = Site(results.folder, only=[results.run(name).id for name in run] if run else None)
    empty = not results.run_ids()
    advice = f"There are no results in {results.folder} yet. Run `niceeval exp` to get some."
    if out is not None:
        if empty:
            raise UsageError(advice)
        index = export(site, out)
        print(printable(f"Wrote {index}"))
        if browser:
            webbrowser.open(index.resolve().as_uri())
        return
    with _listen(site, port, reviewer) as server, contextlib.suppress(KeyboardInterrupt):
        if empty:
            print(printable(advice))
        site.document("index")  # Reads the latest runs before anyone is waiting for them.
        print(f"Viewing results at {server.url} (Ctrl-C stops it)")
        print(f"To add labels too, open {server.review_url}", flush=True)
        if sys.stdout.isatty() if browser is None else browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[server.review_url], daemon=True).start()
        server.serve_forever()


def _listen(site: Site, port: int | None, reviewer: str | None) -> Server:
    try:
        return Server(site, DEFAULT_PORT if port is None else port, reviewer)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return Server(site, 0, reviewer)
        raise UsageError(
            f"The viewer cannot listen on port {port or DEFAULT_PORT}: {error.strerror}. Try another --port."
        ) from None

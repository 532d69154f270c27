"""`niceeval clean`"""

from __future__ import annotations

import asyncio
import shutil
from typing import Annotated

import typer

from niceeval.model import UsageError
from niceeval.model.text import count
from niceeval.results import Results, open_results
from niceeval.results.outline import read_outline
from niceeval.results.store import is_running
from niceeval.sandbox import SandboxError
from niceeval.sandbox.catalogue import Catalogue


def command(
    keep: Annotated[int, typer.Option(min=0, metavar="N", help="Keep the N runs that began last.")] = 0,
    dry: Annotated[bool, typer.Option("--dry", help="Say what would be deleted.")] = False,
    prepared: Annotated[
        bool, typer.Option("--prepared", help="Delete only the prepared sandboxes, and no run.")
    ] = False,
) -> None:
    """Delete the suite's stored runs, except any that is still going on.

    Without --keep, also delete its prepared sandboxes.
    """
    results = open_results()
    if not prepared:
        _delete_runs(results, keep, dry)
    if prepared or not keep:
        _delete_prepared(results, dry, asked=prepared)


def _delete_prepared(results: Results, dry: bool, asked: bool) -> None:
    try:
        catalogue = Catalogue(results.folder.parent)
    except SandboxError:
        return  # There is no cache.
    entries, deleted = catalogue.entries(), 0
    if entries and any(is_running(results.folder / run_id) for run_id in results.run_ids()):
        print("Kept the prepared sandboxes, since a run is still going on.")
        return
    for entry in entries:
        try:
            if not dry:
                asyncio.run(catalogue.remove(entry))
            deleted += 1
        except SandboxError as error:
            print(f"Kept a prepared sandbox: {error}")
    if deleted or asked:
        print(f"{'Would delete' if dry else 'Deleted'} {deleted} prepared sandbox{'es' * (deleted != 1)}.")


def _delete_runs(results: Results, keep: int, dry: bool) -> None:
    deleted = 0
    ids = results.run_ids()
    kept = (read_outline(results.folder / run_id) for run_id in ids[:keep])
    paid = {outline.rescored_from for outline in kept if outline}
    for run_id in ids[keep:]:
        folder = results.folder / run_id
        if run_id in paid:
            print(f"Kept {run_id}, which holds the recording of a rescore that is kept.")
            continue
        if is_running(folder):
            print(f"Kept {run_id}, which is still going on.")
            continue
        deleted += 1
        try:
            if dry:
                print(run_id)
            elif folder.is_symlink():
                folder.unlink()
            else:
                shutil.rmtree(folder)
        except OSError as error:
            raise UsageError(f"{folder} could not be deleted: {error.strerror}.") from None
    print(f"{'Would delete' if dry else 'Deleted'} {count(deleted, 'run')} in {results.folder}.")

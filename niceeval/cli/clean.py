"""`niceeval clean`"""

from __future__ import annotations

import shutil
from typing import Annotated

import typer

from niceeval.model import UsageError
from niceeval.model.text import count
from niceeval.results import open_results
from niceeval.results.outline import read_outline
from niceeval.results.store import is_running


def command(
    keep: Annotated[int, typer.Option(min=0, metavar="N", help="Keep the N runs that began last.")] = 0,
    dry: Annotated[bool, typer.Option("--dry", help="Say what would be deleted.")] = False,
) -> None:
    """Delete the suite's stored runs, except any that is still going on."""
    results = open_results()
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

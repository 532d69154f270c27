"""Who is told of a run: the console, the suite's reporters and report files."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from niceeval.model import UsageError
from niceeval.model.text import printable
from niceeval.project import Eval, Suite
from niceeval.reporters.files import FileReporter, Json, JUnit
from niceeval.reporters.github import annotate
from niceeval.reporters.queue import Broadcast
from niceeval.results import Summary
from niceeval.runner.run_writer import RunWriter
from niceeval.terminal.console import ConsoleReporter


@dataclass(frozen=True, slots=True)
class Finished:
    """A run that has ended."""

    folder: Path
    summary: Summary
    unwritten: list[str]
    """What went wrong with each report file that could not be written."""

    @property
    def exit_code(self) -> int:
        return 3 if self.unwritten and self.summary.exit_code != 130 else self.summary.exit_code


def report_files(json: Path | None, junit: Path | None) -> list[FileReporter]:
    """The reporters for `--json` and `--junit`. A file that could not be written is refused now."""
    files: list[FileReporter] = [
        kind(path.absolute()) for kind, path in ((Json, json), (JUnit, junit)) if path
    ]
    if len({file.path for file in files}) < len(files):
        raise UsageError("--json and --junit name the same file. Give each its own.")
    for path in (file.path for file in files):
        if path.name.startswith("-"):
            raise UsageError(f"--json and --junit take the path of a file to write, not {path.name}.")
        nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
        if (nearest is path) == nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UsageError(f"{path} cannot be written. Name a file in a folder that you can write to.")
    return files


def broadcast(suite: Suite, evals: Iterable[Eval], quiet: bool) -> Broadcast:
    """Starts the console and the reporters of the config and of these evals."""
    return Broadcast(ConsoleReporter(quiet), reporters_of(suite, evals))


def reporters_of(suite: Suite, evals: Iterable[Eval]) -> list[tuple[object, set[str] | None]]:
    """Each reporter of the config and of these evals, with the evals that it is for, or None for all."""
    audiences: dict[int, tuple[object, set[str] | None]] = {}
    for item in evals:
        for reporter in item.options.reporters:
            own = audiences.setdefault(id(reporter), (reporter, set()))[1]
            assert own is not None
            own.add(item.id)
    audiences |= {id(reporter): (reporter, None) for reporter in suite.config.reporters}
    return list(audiences.values())


def report_end(summary: Summary, writer: RunWriter, news: Broadcast, files: list[FileReporter]) -> Finished:
    """Writes the report files, waits for the reporters, and prints what went wrong with either."""
    unwritten = write_reports(summary, files)
    for text in (*(f"Warning: {failure}" for failure in news.finish(summary, writer.info)), *unwritten):
        print(printable(writer.secrets.clean(text)), file=sys.stderr)
    annotate(summary, writer.info, writer.folder.parent.parent)
    return Finished(writer.folder, summary, unwritten)


def write_reports(summary: Summary, files: list[FileReporter]) -> list[str]:
    """Writes the report files, and returns what went wrong with each that could not be written."""
    unwritten = []
    for file in files:
        try:
            file.on_run_complete(summary)
        except OSError as error:
            unwritten.append(f"{file.path} could not be written: {error.strerror}.")
    return unwritten

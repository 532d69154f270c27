"""Gets the bytes and the text of a dataset file, within the limit on size."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from niceeval.model import UsageError
from niceeval.model.text import printable
from niceeval.project.datasets.rows import MAX_BYTES, DatasetError
from niceeval.project.paths import from_caller

_NAME_THE_ENCODING = 'Save it as UTF-8, or name its encoding, as in encoding="cp1252" or encoding="utf-16".'


class DataFile:
    """A file that `reader` was given. `extension` is its format, which may be followed by `.gz`."""

    def __init__(self, path: str | PathLike[str], reader: str, extensions: Collection[str]) -> None:
        self.path = from_caller(path)
        # From the name as given, since a link may lead to a file that has no extension.
        name = Path(path).name.lower()
        self._gzipped = name.endswith(".gz")
        self.extension = Path(name.removesuffix(".gz")).suffix
        if self.extension not in extensions:
            formats = ", ".join(extensions)
            raise UsageError(
                f"{self.path}: {reader} reads {formats}, also with .gz. Save it as one of those."
            )

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Turns a DatasetError into a UsageError that names the file and the place."""
        try:
            yield
        except DatasetError as error:
            unit = "row" if self.extension in (".xlsx", ".parquet") else "line"
            place = "" if error.line is None else f", {unit} {error.line}"
            raise UsageError(printable(f"{self.path}{place}: {error}")) from None

    def read_bytes(self) -> bytes:
        file, too_large = self.path, f"is over the limit of {MAX_BYTES >> 20} MiB for a dataset. Split it."
        try:
            size = file.stat().st_size
            if not file.is_file():
                raise UsageError(f"{file} is not a file.")
            if size > MAX_BYTES:
                raise UsageError(f"{file} {too_large}")
            with gzip.open(file) if self._gzipped else file.open("rb") as stream:
                data = stream.read(MAX_BYTES + 1 if self._gzipped else -1)
        except FileNotFoundError:
            raise UsageError(
                f"{file} does not exist. A relative path starts at the file naming it."
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UsageError(f"{file} is not a whole gzip file: {error}.") from None
        except OSError as error:
            raise UsageError(f"{file} cannot be read: {error.strerror}.") from None
        if len(data) > MAX_BYTES:
            raise UsageError(f"{file}, unpacked, {too_large}")
        return data

    def read_text(self, encoding: str | None) -> str:
        data, encoding = self.read_bytes(), encoding or "utf-8"
        try:
            text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
        except LookupError:
            raise UsageError(
                f"{self.path}: encoding={encoding!r} is not an encoding that Python knows."
            ) from None
        except UnicodeError as error:
            line = error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
            raise DatasetError(line + 1, f"this is not {encoding} text. {_NAME_THE_ENCODING}") from None
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0"))
            raise DatasetError(
                line + 1, f"a NUL shows that this is not {encoding} text. {_NAME_THE_ENCODING}"
            )
        if (text := text.lstrip("\ufeff")).startswith("```"):
            raise DatasetError(1, "this is a Markdown code fence. Delete it, and the one at the end.")
        return text

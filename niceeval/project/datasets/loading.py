"""`load_cases`: reads a dataset file of any supported format."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, overload

from pydantic import BaseModel, ValidationError

from niceeval.model import UsageError
from niceeval.model.text import printable, show
from niceeval.project.datasets.json_files import read_json
from niceeval.project.datasets.rows import MAX_BYTES, DatasetError, Row
from niceeval.project.datasets.tables import read_table
from niceeval.project.paths import from_caller

M = TypeVar("M", bound=BaseModel)

_TABLES = {".csv": ",", ".tsv": "\t"}
_EXTENSIONS = (*_TABLES, ".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_NAME_THE_ENCODING = (
    'Save it as UTF-8, or name its encoding, as in load_cases(..., encoding="cp1252") or encoding="utf-16".'
)


@overload
def load_cases(
    path: str | PathLike[str], model: None = None, encoding: str | None = None
) -> list[dict[str, Any]]: ...
@overload
def load_cases(path: str | PathLike[str], model: type[M], encoding: str | None = None) -> list[M]: ...
def load_cases(
    path: str | PathLike[str], model: type[BaseModel] | None = None, encoding: str | None = None
) -> list[Any]:
    """Reads a dataset file into a list of cases for `define_eval(cases=...)`.

    Args:
        path: A .csv, .tsv, .json, .jsonl, .ndjson, .yaml or .yml file. A relative path starts at the calling
            file.
        model: A pydantic model to validate each case into. Without one, cases are dicts and a table's cells
            are text. With one, headers match fields in any letter case, and an empty cell leaves a field at
            its default.
        encoding: The file's encoding, if it is not UTF-8. A byte order mark is ignored.

    Raises:
        UsageError: The file is missing, too large, empty or malformed, or a case does not fit `model`. The
            message names the file, and the line if there is one.
    """
    if model is not None and not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise UsageError(f"load_cases: model= takes a pydantic model class, not {show(model)}.")
    file = from_caller(path)
    # From the name as given, since a link may lead to a file that has no extension.
    extension = Path(path).suffix.lower()
    if extension not in _EXTENSIONS:
        raise UsageError(f"{file}: load_cases reads {', '.join(_EXTENSIONS)}. Save it as one of those.")
    try:
        rows = _parse(_read(file, encoding or "utf-8"), extension)
        cases = [_case(row, model, cells=extension in _TABLES) for row in rows]
    except DatasetError as error:
        raise UsageError(printable(f"{file}, line {error.line}: {error}")) from None
    if not cases:
        raise UsageError(f"{file} holds no cases. Add at least one; a table needs a header row above them.")
    return cases


def _read(file: Path, encoding: str) -> str:
    try:
        size = file.stat().st_size
        if not file.is_file():
            raise UsageError(f"{file} is not a file.")
        if size > MAX_BYTES:
            raise UsageError(f"{file} is over the limit of {MAX_BYTES >> 20} MiB for a dataset. Split it.")
        text = file.read_text(encoding)
    except FileNotFoundError:
        raise UsageError(f"{file} does not exist. A relative path starts at the file naming it.") from None
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from None
    except LookupError:
        raise UsageError(f"{file}: encoding={encoding!r} is not an encoding that Python knows.") from None
    except UnicodeError as error:
        line = error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        raise DatasetError(line + 1, f"this is not {encoding} text. {_NAME_THE_ENCODING}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0"))
        raise DatasetError(line + 1, f"a NUL shows that this is not {encoding} text. {_NAME_THE_ENCODING}")
    return text.lstrip("\ufeff")


def _parse(text: str, extension: str) -> list[Row]:
    if text.startswith("```"):
        raise DatasetError(1, "this is a Markdown code fence. Delete it, and the one at the end.")
    if extension in _TABLES:
        return read_table(text, _TABLES[extension])
    if extension in (".yaml", ".yml"):
        from niceeval.project.datasets.yaml_files import read_yaml

        return read_yaml(text)
    return read_json(text, lines=extension != ".json")


def _case(row: Row, model: type[BaseModel] | None, *, cells: bool) -> Any:
    value = row.value
    if not isinstance(value, dict):
        raise DatasetError(
            row.line, f'a case has named fields, as in {{"question": "…"}}, but this is {show(value, 60)}.'
        )
    if model is None:
        return value
    try:
        return model.model_validate(_as_fields(value, model) if cells else value)
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'the case'}: {fault['msg']}"
            f" (got {show(fault['input'], 80)})"
            for fault in error.errors()[:5]
        )
        raise DatasetError(row.line, f"this is not a valid {model.__name__}. {faults}.") from None


def _as_fields(cells: dict[str, str], model: type[BaseModel]) -> dict[str, str]:
    """A header finds its field in any letter case, and an empty cell leaves a field at its default."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    unmatched = {name.lower(): name for name in fields.keys() - cells.keys()}
    named = {
        name if name in fields else unmatched.pop(name.lower(), name): cell for name, cell in cells.items()
    }
    return {
        name: cell for name, cell in named.items() if cell or name not in fields or fields[name].is_required()
    }

"""`load_cases`: reads a dataset file of any supported format."""

from __future__ import annotations

from os import PathLike
from typing import Any, TypeVar, overload

from pydantic import BaseModel, ValidationError

from niceeval.model import UsageError
from niceeval.model.text import show
from niceeval.project.datasets.files import DataFile
from niceeval.project.datasets.json_files import read_json
from niceeval.project.datasets.parquet_files import read_parquet
from niceeval.project.datasets.rows import DatasetError, Row
from niceeval.project.datasets.tables import read_table

M = TypeVar("M", bound=BaseModel)

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_TABLES = (*_SEPARATORS, ".xlsx")
_EXTENSIONS = (*_TABLES, ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".parquet")


@overload
def load_cases(
    path: str | PathLike[str], model: None = None, encoding: str | None = None, *, key: str | None = None
) -> list[dict[str, Any]]: ...
@overload
def load_cases(
    path: str | PathLike[str], model: type[M], encoding: str | None = None, *, key: str | None = None
) -> list[M]: ...
def load_cases(
    path: str | PathLike[str],
    model: type[BaseModel] | None = None,
    encoding: str | None = None,
    *,
    key: str | None = None,
) -> list[Any]:
    """Reads a dataset file into a list of cases for `define_eval(cases=...)`.

    Args:
        path: A .csv, .tsv, .xlsx, .json, .jsonl, .ndjson, .yaml, .yml or .parquet file, which may be gzipped
            and end in .gz. A relative path starts at the calling file.
        model: A pydantic model to validate each case into. Without one, cases are dicts and a table's cells
            are text. With one, headers match fields in any letter case, and an empty cell leaves a field at
            its default.
        encoding: The file's encoding, if it is not UTF-8. A byte order mark is ignored.
        key: The list that holds the cases in a JSON or YAML object, or the sheet of a workbook. It is
            needed only if there are several.

    Raises:
        UsageError: The file is missing, too large, empty or malformed, or a case does not fit `model`. The
            message names the file, and the line if there is one.
    """
    if model is not None and not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise UsageError(f"load_cases: model= takes a pydantic model class, not {show(model)}.")
    file = DataFile(path, "load_cases", _EXTENSIONS)
    with file.named_in_errors():
        cases = [_case(row, model, cells=file.extension in _TABLES) for row in _parse(file, encoding, key)]
    if not cases:
        raise UsageError(
            f"{file.path} holds no cases. Add at least one; a table needs a header row above them."
        )
    return cases


def _parse(file: DataFile, encoding: str | None, key: str | None) -> list[Row]:
    match file.extension:
        case ".csv" | ".tsv" | ".parquet" if key is not None:
            raise DatasetError(None, "it holds one table, so leave key= out.")
        case ".csv" | ".tsv":
            return read_table(file.read_text(encoding), _SEPARATORS[file.extension])
        case ".parquet":
            return read_parquet(file.read_bytes())
        case ".xlsx":
            from niceeval.project.datasets.sheets import read_workbook

            return read_workbook(file.read_bytes(), key)
        case ".yaml" | ".yml":
            from niceeval.project.datasets.yaml_files import read_yaml

            return read_yaml(file.read_text(encoding), key)
    return read_json(file.read_text(encoding), lines=file.extension != ".json", key=key)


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

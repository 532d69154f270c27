"""Parquet files, read with pyarrow."""

from __future__ import annotations

import math
from typing import Any

from niceeval.project.datasets.rows import MAX_BYTES, DatasetError, Row

# Few enough that a batch of repeated long values cannot far exceed the limit.
_BATCH_ROWS = 64
_PANDAS_INDEX = "__index_level_0__"


def read_parquet(data: bytes) -> list[Row]:
    """Reads each row as a case, with the file's own types."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise DatasetError(
            None, "Parquet needs niceeval's `parquet` extra. Install that, or run: pip install pyarrow"
        ) from None
    rows: list[Row] = []
    size = 0
    try:
        for batch in pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data)).iter_batches(_BATCH_ROWS):
            # Each value costs something in memory, even a null.
            if (size := size + batch.nbytes + 8 * batch.num_rows * batch.num_columns) > MAX_BYTES:
                raise DatasetError(None, f"it unpacks to over {MAX_BYTES >> 20} MiB. Split it.")
            for case in batch.to_pylist(maps_as_pydicts="strict"):
                if isinstance(index := case.pop(_PANDAS_INDEX, None), str):
                    case.setdefault("index", index)
                rows.append(Row(len(rows) + 1, _without_nan(case)))
    except (pyarrow.ArrowException, OSError, KeyError) as error:
        raise DatasetError(None, f"this is not a Parquet file that can be read: {error}") from None
    return rows


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_without_nan, value)]
    return None if isinstance(value, float) and math.isnan(value) else value

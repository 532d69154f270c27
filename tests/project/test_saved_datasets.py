"""Datasets as pandas, Python's json and spreadsheet libraries write them."""

import gzip
import json
import math
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from pydantic import BaseModel

from niceeval import UsageError, load_cases
from niceeval.project.datasets.rows import MAX_BYTES

FRAME = pd.DataFrame({"question": ["Two and two?", "Café?"], "answer": [4, None]})


class Case(BaseModel):
    question: str
    answer: float | None = None


@pytest.mark.parametrize("frame", [FRAME, FRAME.set_axis([8, 3]), FRAME.set_axis(["a", "b"])])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.xlsx", "a.parquet", "a.json", "a.jsonl"])
def test_a_data_frame_gives_the_same_cases_however_it_is_saved(tmp_path, frame, name):
    path = tmp_path / name
    {
        "csv": frame.to_csv,
        "xlsx": frame.to_excel,
        "parquet": frame.to_parquet,
        "json": lambda path: path.write_text(json.dumps(frame.to_dict("records"))),
        "jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
    }[name.split(".")[1]](path)
    assert load_cases(path, Case) == [Case(question="Two and two?", answer=4), Case(question="Café?")]
    named_rows = frame.index[0] == "a" and "json" not in name
    assert set(load_cases(path)[0]) == {"question", "answer"} | ({"index"} if named_rows else set())


def test_nan_is_none_and_infinity_stays(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"a": math.nan, "b": [math.inf], "c": "NaN"}]))
    assert load_cases(tmp_path / "a.json") == [{"a": None, "b": [math.inf], "c": "NaN"}]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.yaml"])
def test_a_key_chooses_among_lists(tmp_path, name):
    (tmp_path / name).write_text(json.dumps({"train": [{"q": 1}], "test": [{"q": 2}]}))
    assert load_cases(tmp_path / name, key="test") == [{"q": 2}]
    with pytest.raises(UsageError, match=r"no list called 'tset'. Did you mean 'test'"):
        load_cases(tmp_path / name, key="tset")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_reads_as_its_csv_would(tmp_path):
    rows = [
        ["Refunds"],
        [],
        ["ID", "When", "Share", "Urgent", "Note"],
        [7, datetime(2026, 1, 31), 0.1 + 0.2, True],
    ]
    assert load_cases(workbook(tmp_path / "a.xlsx", cases=rows)) == [
        {"id": "7", "When": "2026-01-31", "Share": "0.3", "Urgent": "TRUE", "Note": ""}
    ]


def test_a_workbook_with_several_sheets_needs_a_key(tmp_path):
    path = workbook(tmp_path / "a.xlsx", old=[["q"], ["a"]], new=[["q"], ["b"]])
    assert load_cases(path, key="new") == [{"q": "b"}]
    with pytest.raises(UsageError, match='could be in "old" or "new"'):
        load_cases(path)


def test_a_formula_that_was_never_worked_out_is_not_an_empty_cell(tmp_path):
    with pytest.raises(UsageError, match="row 2: the formula in B2 has no stored value"):
        load_cases(workbook(tmp_path / "a.xlsx", cases=[["q", "answer"], ["2+2", "=2+2"]]))


def test_the_limit_holds_for_what_a_file_unpacks_to(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"q" * (1 << 20)) * ((MAX_BYTES >> 20) + 1))
    pd.DataFrame({"q": ["q" * (1 << 18)] * 500}).to_parquet(tmp_path / "a.parquet")
    for name in ("a.csv.gz", "a.parquet"):
        with pytest.raises(UsageError, match="100 MiB"):
            load_cases(tmp_path / name)

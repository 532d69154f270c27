import csv
import gzip
import io
import json
import runpy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from niceeval import load_cases
from niceeval.model import UsageError
from niceeval.project.datasets.rows import MAX_BYTES

CASES = [{"id": "1", "question": "Café, open?"}, {"id": "2", "question": 'Say "hi"\ntwice'}]
CLEAN = 'id,question\n1,"Café, open?"\n2,"Say ""hi""\ntwice"\n'
SEMICOLONS = 'id;question\n1;Café, open?\n2;"Say ""hi""\ntwice"\n'
JSON_LINES = "".join(json.dumps(case) + "\n" for case in CASES)
YAML = yaml.safe_dump(CASES)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")

    def load(name, content, **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_cases(folder / name, **options)

    return load


SAME = {
    "clean.csv": CLEAN,
    "upper.CSV": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "unended.csv": CLEAN.rstrip(),
    "semicolons.csv": SEMICOLONS,
    "tabs.csv": SEMICOLONS.replace(";", "\t"),
    "tabs.tsv": SEMICOLONS.replace(";", "\t"),
    "commas.tsv": CLEAN,
    "pipes.csv": SEMICOLONS.replace(";", "|"),
    "declared.csv": "\ufeffsep=;\r\n" + SEMICOLONS,
    "declared-odd.csv": "SEP=^\n" + SEMICOLONS.replace(";", "^"),
    "id-header.csv": CLEAN.replace("id", "ID", 1),
    "padded-header.csv": CLEAN.replace("id,question", " id , question "),
    "typed.csv": 'id, question\n1 , "Café, open?"\n2 , "Say ""hi""\ntwice"\n',
    "empty-rows.csv": "\n,\n" + CLEAN.replace("\n2", "\n,\n  \n2") + ",\n\n",
    "empty-columns.csv": ',id,,question,\n,1,,"Café, open?",\n,2,,"Say ""hi""\ntwice"\n',
    "title.csv": "Refund questions\n" + CLEAN,
    "padded-title.csv": "Refunds, March;\nExported today;\n;\n" + SEMICOLONS,
    "joined.csv": CLEAN.replace("\n2", "\nid,question\n2"),
    "pandas.csv": ',id,question\n7,1,"Café, open?"\n3,2,"Say ""hi""\ntwice"\n',
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.JSONL.GZ": gzip.compress(JSON_LINES.encode()),
    "keyed.json": json.dumps({"name": "cases", "tags": ["a"], "evaluators": [], "cases": CASES}, indent=2),
    "keyed.yaml": yaml.safe_dump({"name": "sums", "evaluators": ["EqualsExpected"], "cases": CASES}),
    "list.json": json.dumps(CASES, indent=2),
    "bom.json": "\ufeff" + json.dumps(CASES),
    "lines.json": JSON_LINES,
    "lines.jsonl": JSON_LINES,
    "lines.ndjson": JSON_LINES.replace("\n", "\r\n\r\n\ufeff"),
    "list.jsonl": json.dumps(CASES),
    "list.yaml": YAML,
    "bom.YML": "\ufeff---\n" + YAML.replace("\n", "\r\n"),
    "documents.yaml": yaml.safe_dump_all(CASES) + "---\n",
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_same_cases(load, name):
    assert load(name, SAME[name]) == CASES


BOMB = "- a0: &a0 [x, x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
CHAIN = "- a0: &a0 [x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
REFUSED = {
    "twice.csv": ("id,q,ID\n1,2,3\n", 'line 1: 2 columns are called "id"'),
    "long.csv": ("q,a\nx,y\nHello, you,z\n", 'line 3: column 3 holds "z".*quotes'),
    "short.csv": ('q,a\n"x\nx",y\nlone\n', 'line 4: this row has 1 cell and stops before column "a"'),
    "unnamed.csv": (",q\nx,a\n", "line 2: column 1 holds"),
    "open.csv": ('q,a\nx,y\n"z,w\nu,v\n', "line 3: a quote in this row is not closed"),
    "open-early.csv": ('q,a\n"z,w\n"u",v\n', "line 2: a quote in this row is not closed"),
    "open-semicolons.csv": ('q;a\n"z;w\nu;v\n', "line 2: a quote in this row is not closed"),
    "title.csv": ("Questions\nq,a\nx,y\n", "line 2: .*If line 1 is a title, delete it"),
    "title-semicolons.csv": ("Questions\nq;a\nx;y\n", "line 2: .*If line 1 is a title, delete it"),
    "totals.csv": ("id,q,n\n1,x,2\nTotal,,2\n", "line 3: this looks like a row of totals"),
    "fenced.json": ("```json\n[{}]\n```\n", "line 1: this is a Markdown code fence"),
    "either.csv": ("a;b,c\n1;2,3\n", 'line 1: .* by "," or by ";".*sep=,'),
    "declared.csv": ("sep=;\na;b\n1\n", "line 3: this row has 1 cell"),
    "latin.csv": ("q\nx\nCafé\n".encode("cp1252"), "line 3: this is not utf-8 text.*encoding="),
    "wide.csv": ("q\nx\n".encode("utf-16"), "line 1: .*encoding="),
    "wide-no-bom.json": ("[{}]".encode("utf-16-le"), "line 1: .*encoding="),
    "empty.csv": ("", "holds no cases"),
    "header.csv": ("q,a\n,\n", "holds no cases"),
    "empty.json": ("[ ]", "holds no cases"),
    "empty.jsonl": ("\n", "holds no cases"),
    "empty.yaml": ("# nothing\n", "holds no cases"),
    "sheet.xls": ("PK", "reads .csv, .tsv, .xlsx, .json"),
    "sheet.xlsx": ("PK", "not an xlsx workbook"),
    "table.parquet": ("PAR1", "not a Parquet file"),
    "plain.csv.gz": (CLEAN, "not a whole gzip file"),
    "torn.csv.gz": (gzip.compress(CLEAN.encode())[:-9], "not a whole gzip file"),
    "one.json": ('{"q": 1, "tags": ["a"]}', "line 1: the file must be a list"),
    "two-lists.json": ('{"train": [{}], "test": [{}]}', 'could be in "train" or "test". Say which'),
    "two-lists.yaml": ("train: [{}]\ntest: [{}]", 'could be in "train" or "test". Say which'),
    "wrapped.json": ('{"name": "x",\n"cases": [{},\n3]}', "line 3: a case has named fields"),
    "strings.json": ('[\n{},\n"hi"]', 'line 3: a case has named fields.*"hi"'),
    "twice.json": ('[{},\n{"a": {"k": 1, "k": 2}}]', 'line 2: .*"k" occurs twice'),
    "comma.json": ("[{},\n]", "line 2: .*no comma after a last item"),
    "cut.json": ("[{},\n{}", "line 2: .*closing ] is missing"),
    "two.json": ("[{}]\n[{}]", "line 2: there is more after the list"),
    "torn.jsonl": ('{}\n{"a": "b', "line 2: this is not JSON at column 7: Unterminated string"),
    "huge-number.jsonl": ('{"a": ' + "9" * 5000 + "}", "line 1: the case that starts here cannot"),
    "deep.json": ('[{"a":' + "[" * 150 + "]" * 150 + "}]", "line 1: .*nested more than 100 deep"),
    "deeper.json": ("[" * 100_000, "line 1: .*nested more than 100 deep"),
    "deep.yaml": ("[" * 100_000, "line 1: .*nested more than 100 deep"),
    "chain.yaml": (CHAIN, r"line 10\d: .*nested more than 100 deep"),
    "bomb.yaml": (BOMB, "line 8: aliases expand to over"),
    "loop.yaml": ("- &a {self: *a}", r"line 1: \*a names no anchor"),
    "twice.yaml": ("- q: a\n  n: 1\n  q: b\n", 'line 3: the key "q" occurs twice'),
    "template.yaml": ("- q: {{name}}\n", "line 1: a key must be text"),
    "colon.yaml": ("- q: a\n- q: Note: this\n", "line 2: this is not YAML"),
    "control.yaml": ("- q: é\n- q: \x1b[0m\n", "line 2: this is not YAML"),
    "code.yaml": ("- q: !!python/name:os.getcwd\n", "line 1: .*could not determine a constructor"),
    "tagged.yaml": ("- q: !!int many\n", "line 1: the case that starts here cannot"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_the_line_and_the_cause(load, name):
    content, message = REFUSED[name]
    with pytest.raises(UsageError, match=f"{name}.*{message}"):
        load(name, content)


def test_a_header_with_capitals_also_answers_in_lower_case(load):
    [case] = load("a.csv", "Question,ANSWER\nx,\n")
    assert case == {"Question": "x", "ANSWER": ""}
    assert (case["question"], case.get("answer"), "answer" in case) == ("x", "", True)
    assert (case.get("other", 1), "other" in case) == (1, False)


def test_a_case_may_be_called_total(load):
    assert load("a.csv", "id,q,n\ntotal,Add them,\n") == [{"id": "total", "q": "Add them", "n": ""}]
    assert load("a.csv", "word,letters\nsum,3\n") == [{"word": "sum", "letters": "3"}]


def test_a_title_set_apart_by_a_spreadsheet_is_passed_over(load):
    assert load("a.csv", "Questions,\n,\nq,a\nx,y\n") == [{"q": "x", "a": "y"}]


def test_one_column_may_hold_other_separators(load):
    assert load("a.csv", "q\nStop; wait\nGo\na | b\n") == [{"q": "Stop; wait"}, {"q": "Go"}, {"q": "a | b"}]


def test_cells_stay_as_written_however_long(load):
    limit = csv.field_size_limit()
    assert load("a.csv", f"q,a,b\n  x ,007,{'y' * 500_000}\n") == [
        {"q": "  x ", "a": "007", "b": "y" * 500_000}
    ]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_named_encoding_is_used(load, encoding):
    assert load("a.csv", CLEAN.encode(encoding), encoding=encoding) == CASES


@pytest.mark.parametrize("text", ["no", "on", "007", "12:30", "2024-01-31", "0x1F", "1_000", "+4930", "12e3"])
def test_yaml_keeps_text_that_only_looks_like_something_else(load, text):
    assert load("a.yaml", f"- answer: {text}\n  {text}: key\n") == [{"answer": text, text: "key"}]


def test_yaml_has_the_types_of_json(load):
    [case] = load("a.yaml", "- {id: 1.10, a: true, b: null, c: -3, d: 1.50, 4: '5'}")
    assert case == {"id": "1.10", "a": True, "b": None, "c": -3, "d": 1.5, "4": "5"}


def test_yaml_cases_can_build_on_each_other(load):
    text = "- &a {q: x, n: 1}\n- &b {<<: *a, n: 2}\n- {<<: *b, q: y}\n- *b\n"
    assert [(c["q"], c["n"]) for c in load("a.yaml", text)] == [("x", 1), ("x", 2), ("y", 2), ("x", 2)]


class Order(BaseModel):
    order: int
    note: str
    refund: float | None = None


def test_a_model_converts_cells_and_keeps_defaults_for_empty_ones(load):
    assert load("a.csv", "Order,note,REFUND\n7,,\n8,late,2.5\n", model=Order) == [
        Order(order=7, note=""),
        Order(order=8, note="late", refund=2.5),
    ]


def test_a_case_that_does_not_fit_the_model_is_named(load):
    with pytest.raises(UsageError, match=r'line 3: this is not a valid Order. order: .*\(got "soon"\)'):
        load("a.csv", "order,note\n7,a\nsoon,b\n", model=Order)


def test_wrong_arguments_are_named(load, tmp_path):
    with pytest.raises(UsageError, match="pydantic model class"):
        load("a.csv", CLEAN, model=dict)
    with pytest.raises(UsageError, match="encoding='klingon'"):
        load("a.csv", CLEAN, encoding="klingon")
    with pytest.raises(UsageError, match=r"absent\.csv does not exist"):
        load_cases(tmp_path / "absent.csv")
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(UsageError, match="is not a file"):
        load_cases(tmp_path / "folder.csv")


def test_a_file_over_the_limit_is_not_read(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(UsageError, match="limit of 100 MiB"):
        load_cases(tmp_path / "big.csv")


def test_a_relative_path_starts_at_the_calling_file(tmp_path):
    (tmp_path / "cases.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "a_eval.py").write_text("from niceeval import load_cases\ncases = load_cases('cases.csv')")
    assert runpy.run_path(str(tmp_path / "a_eval.py"))["cases"] == CASES


CELLS = st.text(st.sampled_from('ab1 ,;|\t"\né\u2028'), max_size=8)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1), st.sampled_from(",;\t|"), st.sampled_from([0, 1]))
def test_what_a_csv_writer_wrote_comes_back(load, rows, separator, quoting):
    cases = [{"id": str(n), "q": q, "a": a} for n, (q, a) in enumerate(rows)]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["id", "q", "a"], delimiter=separator, quoting=quoting)
    writer.writeheader()
    writer.writerows(cases)
    assert load("a.csv", text.getvalue()) == cases


PIECES = [
    *"{}[]:,;\"'\n\t -#|>?é1",
    "id",
    "- ",
    ": ",
    "&a ",
    "*a",
    "<<: ",
    "!!set ",
    "!!map ",
    "---\n",
    "sep=",
]


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.jsonl", "a.yaml"])
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_gives_cases_or_a_message(load, name, text):
    try:
        assert all(isinstance(case, dict) for case in load(name, text))
    except UsageError as error:
        assert name in str(error)


MARKS = st.text('",;\t|\n\r []{}:-&*!<#\\1é', max_size=4)


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(name for name in SAME if "packed" not in name)),
    st.lists(st.tuples(st.integers(0, 90), MARKS), max_size=3),
)
def test_a_damaged_file_gives_cases_or_a_message(load, name, edits):
    text = SAME[name]
    for at, marks in edits:
        text = text[:at] + marks + text[at + 1 :]
    try:
        assert all(isinstance(case, dict) for case in load(name, text))
    except UsageError as error:
        assert name in str(error)

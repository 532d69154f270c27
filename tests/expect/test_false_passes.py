import asyncio
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AnyUrl, BaseModel, TypeAdapter

from niceeval import expect as e
from niceeval.context.tool_names import bare_name, mcp_servers
from niceeval.expect.compare import differences
from niceeval.expect.text import first_difference
from niceeval.model import UsageError
from niceeval.sandbox.patch import Side, hides_content, make_patch


def holds(matcher, value):
    return matcher.accepts(matcher.match(value))


@dataclass
class Graded:
    passed: bool


class Pair(NamedTuple):
    reason: str
    ok: bool


class Review(BaseModel):
    is_valid: bool


@pytest.mark.parametrize(
    "result",
    [
        (False, "why"),
        (np.False_, "why"),
        (False, "why", 3),
        [False, "why"],
        ("why", False),
        {"pass": False},
        {"passed": False, "score": 0.4},
        {"score": 0, "reason": "why"},
        {"verdict": "FAIL"},
        {"isCorrect": False},
        Graded(False),
        Pair("why", False),
        Review(is_valid=False),
    ],
    ids=repr,
)
def test_a_false_verdict_fails(result):
    assert not holds(e.satisfies(lambda _: result), 1)
    assert differences({"a": lambda _: result}, {"a": 1})


@pytest.mark.parametrize(
    "result",
    [
        (True, "why"),
        (0, 1),
        [False],
        [0, "a"],
        "no",
        {"pass": True},
        {"status": "failed"},
        {"gift": False},
        Graded(True),
    ],
    ids=repr,
)
def test_other_truthy_values_pass(result):
    assert holds(e.satisfies(lambda _: result), 1)


async def test_a_result_that_is_always_true_is_refused():
    async def lines(_):
        yield False

    for predicate in (lines, lambda _: asyncio.Future(), lambda text: text.isdigit):
        with pytest.raises(UsageError):
            e.satisfies(predicate).match("a")


@pytest.mark.parametrize(
    ("format", "good", "bad"),
    [
        ("date", "2024-02-29", "2023-02-29"),
        ("date-time", "2024-02-29T10:00:00+01:00", "2024-02-29"),
        ("time", "10:00:00Z", "25:00:00Z"),
        ("duration", "P3DT4H", "3 days"),
        ("email", "a.b+c@example.com", "write to a@example.com"),
        ("hostname", "example.com", "not a host"),
        ("uri", "https://example.com/a?b", "example com"),
        ("uuid", "2eb8aa08-aa98-11ea-b4aa-73b441d16380", "2eb8aa08"),
        ("ipv4", "192.0.2.1", "192.0.2.256"),
        ("int32", -(2**31), 2**31),
    ],
)
@pytest.mark.parametrize("draft", [{}, {"$schema": "http://json-schema.org/draft-04/schema#"}])
def test_formats_are_checked(draft, format, good, bad):
    matcher = e.conforms(draft | {"items": {"format": format}})
    assert holds(matcher, [good])
    assert not holds(matcher, [bad])


@pytest.mark.parametrize("kind", [date, datetime, time, timedelta, UUID, AnyUrl])
def test_the_formats_of_pydantic_schemas_are_known(kind):
    assert not holds(e.conforms(TypeAdapter(kind).json_schema()), "some day")


def test_an_unknown_format_never_passes():
    for matcher in (e.conforms({"format": "phone"}), e.conforms({"not": {"format": "phone"}})):
        with pytest.raises(UsageError, match="format 'phone' cannot be checked"):
            matcher.match("a")


def test_rounding_is_allowed_for_and_no_more():
    def scored(score, threshold):
        return holds(e.make_assertion("s", lambda _: score, threshold), None)

    assert scored(0.7 + 0.1, 0.8) and scored(1.0000001, 1) and scored(-1e-17, 0)
    assert not scored(0.799999, 0.8) and not scored(0, 1e-12)
    with pytest.raises(UsageError):
        scored(1.001, 1)


LONG = "line\n" * 2000


@pytest.mark.parametrize(
    ("matcher", "value", "shown"),
    [
        (e.equals(f"{LONG}yes"), f"{LONG}no", "character 10,001 (line 2,001)"),
        (e.equals({"a": [f"{LONG}yes"]}), {"a": [f"{LONG}no"]}, "a[0]: first difference at character 10,001"),
        (e.equals("a"), "a\u200b", "the end of the text against U+200B ZERO WIDTH SPACE"),
        (e.equals("pay"), "p\u0430y", "CYRILLIC SMALL LETTER A"),
        (e.equals("a\n"), "a\r\n", "U+000D"),
        (e.equals({"pay": 1}), {"p\u0430y": 1}, "CYRILLIC"),
        (e.equals(list(range(500))), list(range(499)), "from [499] on, expected [499], got []"),
        (e.includes("10 EUR"), f"{LONG}it is 10\u00a0EUR now", "NO-BREAK SPACE"),
        (e.includes("Malm\u00f6"), "in Malmo\u0308.", "normalization"),
    ],
    ids=lambda _: "",
)
def test_a_failure_shows_the_difference(matcher, value, shown):
    assert shown in matcher.match(value).detail


@given(st.text(min_size=30), st.text(), st.text())
def test_the_first_difference_is_where_the_texts_part(start, a, b):
    assert f"character {len(start) + 1:,}" in first_difference(f"{start}a{a}", f"{start}b{b}")


@pytest.mark.parametrize(
    ("name", "servers", "bare"),
    [
        ("mcp__weather__forecast", [], "forecast"),
        ("mcp_weather_forecast", [], "forecast"),
        ("mcp__shop__bulk__refund", [], "bulk__refund"),
        ("forecast (weather MCP Server)", [], "forecast"),
        ("issue_refund", [], None),
        ("issue_refund", ["shop"], None),
        ("shop_issue_refund", ["shop"], "issue_refund"),
        ("mcp_my_shop_refund", ["my", "my-shop"], "refund"),
    ],
)
def test_bare_names(name, servers, bare):
    assert bare_name(name, mcp_servers({"mcpServers": [{"name": each} for each in servers]})) == bare


def test_a_binary_or_absent_patch_hides_its_content():
    def patch(data):
        return make_patch("f", None, Side(0o100644, data))

    assert all(map(hides_content, ["", patch(None), patch("key".encode("utf-16"))]))
    assert not any(map(hides_content, [patch(b""), patch(b"Binary files a and b differ\n")]))


@pytest.mark.parametrize("items", [[Graded(True)], [Review(is_valid=True)], [{"name": "a"}], [["a"]]])
def test_text_is_neither_in_nor_missing_from_a_list_of_records(items):
    assert not holds(e.includes("a"), items)
    assert not holds(e.excludes("a"), items)
    assert holds(e.excludes("a"), []) and holds(e.excludes("a"), [*items, "b"])


@pytest.mark.parametrize(
    ("schema", "meant"),
    [
        ({"type": "object", "require": ["a"]}, "required"),
        ({"type": "object", "additional_properties": False}, "additionalProperties"),
        ({"properties": {"a": {"items": {"minLenght": 1}}}}, "minLength"),
        ({"anyOf": [{"Type": "string"}]}, "type"),
    ],
)
def test_a_misspelt_keyword_is_refused(schema, meant):
    with pytest.raises(UsageError, match=f"Did you mean '{meant}'"):
        e.conforms(schema)


def test_names_values_and_extensions_are_no_misspelt_keywords():
    field = {"const": {"require": 1}, "nullable": True, "example": 1, "x-required": True}
    assert holds(e.conforms({"properties": {"types": field}}), {"types": {"require": 1}})

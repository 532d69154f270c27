"""Requests to a judge's endpoint: bounded, retried and accounted for."""

from __future__ import annotations

import asyncio
import itertools
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import openai

from niceeval.judges.options import Judge, JudgeError, credentials
from niceeval.judges.usage import usage_of
from niceeval.model import ModelUsage
from niceeval.model.text import count, parse_json, shorten

FIRST_BACKOFF = 0.5
MAX_BACKOFF = 60
MAX_RAW = 100_000


@dataclass(slots=True)
class Receipt:
    """What some requests left behind, whether or not they succeeded."""

    usage: list[ModelUsage] = field(default_factory=list)
    raw: str = ""
    """The last reply."""


class _Transient(JudgeError):
    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Chat:
    def __init__(self, judge: Judge) -> None:
        url, self._key = credentials(judge)
        self._judge = judge
        self._where = f"The judge at {urlsplit(url).netloc.rpartition('@')[2]}"
        self._slots = asyncio.Semaphore(judge.max_concurrency)
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        # The client adds headers from OPENAI_* variables, which were not set for another vendor's URL.
        foreign = self._client.default_headers if judge.base_url else ()
        self._headers: dict[str, Any] = {
            name: openai.omit
            for name in foreign
            if name.lower() not in ("accept", "content-type", "user-agent")
        } | {"Authorization": f"Bearer {self._key}" if self._key else openai.omit}

    async def complete(self, receipt: Receipt, **request: Any) -> dict[str, Any]:
        """The model's message. Raises JudgeError."""
        # The slot is held while backing off, so a rate limit slows the whole queue.
        async with self._slots:
            for tries in itertools.count(1):
                try:
                    return await self._request(receipt, request)
                except _Transient as error:
                    if tries > self._judge.retries:
                        raise JudgeError(f"{error} Gave up after {count(tries, 'request')}.") from None
                    if (error.retry_after or 0) > MAX_BACKOFF:
                        raise JudgeError(f"{error} It asks for a wait of over {MAX_BACKOFF} s.") from None
                    backoff = min(FIRST_BACKOFF * 2 ** (tries - 1), MAX_BACKOFF) * random.uniform(0.75, 1)
                    await asyncio.sleep(backoff if error.retry_after is None else error.retry_after)
        raise AssertionError

    async def close(self) -> None:
        await self._client.close()

    async def _request(self, receipt: Receipt, request: dict[str, Any]) -> dict[str, Any]:
        unknown = ModelUsage(model=request["model"], requests=1)
        try:
            async with asyncio.timeout(self._judge.timeout):
                response = await self._client.chat.completions.with_raw_response.create(
                    **request, extra_headers=self._headers
                )
        except TimeoutError:
            receipt.usage.append(unknown)  # It may well have been billed.
            raise _Transient(f"{self._where} did not answer within {self._judge.timeout:g} s.") from None
        except openai.APIConnectionError as error:
            cause = self._masked(str(error.__cause__ or "") or str(error)).rstrip(".")
            raise _Transient(f"{self._where} cannot be reached: {cause}.") from None
        except openai.APIStatusError as error:
            receipt.raw = shorten(self._masked(error.response.text), MAX_RAW)
            raise self._refusal(error, receipt.raw) from None

        text = self._masked(response.text)
        receipt.raw = shorten(text, MAX_RAW)
        try:
            reply = parse_json(text)
        except ValueError:
            reply = None
        receipt.usage.append(usage_of(reply, request["model"]))
        match reply:
            case {"choices": [{"message": dict(message)}, *_]}:
                return message
        raise JudgeError(f"{self._where} did not answer with a chat completion. Check its base_url.")

    def _refusal(self, error: openai.APIStatusError, raw: str) -> JudgeError:
        status = error.status_code
        said = self._masked(str(error.body.get("message", raw))) if isinstance(error.body, dict) else raw
        cause = f"{self._where} answered {status}: {shorten(' '.join(said.split()), 200).rstrip('.')}."
        if status in (408, 409, 429) or status >= 500:
            return _Transient(cause, _retry_after(error.response.headers))
        if status in (401, 403) and not self._key:
            cause += " No key was sent. Name its variable in the Judge's api_key_env=."
        return JudgeError(cause)

    def _masked(self, text: str) -> str:
        """Some servers quote a key that they reject. A short one is a placeholder, and may be a word."""
        return text.replace(self._key, "[masked]") if self._key and len(self._key) >= 8 else text


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, from a number of them or from a date."""
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif ":" in headers["retry-after"]:
            seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
        else:
            seconds = float(headers["retry-after"])
    except (KeyError, ValueError, OverflowError):
        return None
    return seconds if seconds >= 0 else None
